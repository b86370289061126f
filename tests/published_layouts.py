"""Seeded weights under the keys and shapes of published checkpoints."""

import zlib

import numpy as np
import torch

CLASSES = 12
KERNELS = (3, 5, 7)


def norm(key, width):
    return {f"{key}.{part}": (width,) for part in ("weight", "bias", "running_mean", "running_var")}


def biased(key, *shape):
    return {f"{key}.weight": shape, f"{key}.bias": shape[:1]}


def front_end(stem, trunk, prelu=False, excite=False):
    shapes = {f"{stem}.0.weight": (64, 1, 5, 7, 7)} | norm(f"{stem}.1", 64)
    shapes |= {f"{stem}.2.weight": (64,)} if prelu else {}
    given = 64
    for stage, width in enumerate([64, 128, 256, 512], start=1):
        for block in f"{trunk}.layer{stage}.0", f"{trunk}.layer{stage}.1":
            for n, inputs in (1, given), (2, width):
                shapes[f"{block}.conv{n}.weight"] = (width, inputs, 3, 3)
                shapes |= norm(f"{block}.bn{n}", width)
                shapes |= {f"{block}.relu{n}.weight": (width,)} if prelu else {}
            if given != width:
                shapes[f"{block}.downsample.0.weight"] = (width, given, 1, 1)
                shapes |= norm(f"{block}.downsample.1", width)
            if excite:
                shapes |= biased(f"{block}.conv3", width // 16, width, 1, 1)
                shapes |= biased(f"{block}.conv4", width, width // 16, 1, 1)
            given = width
    return shapes


def mstcn(prelu):
    shapes = front_end("frontend3D", "trunk", prelu) | biased("tcn.tcn_output", CLASSES, 768)
    for level in range(4):
        block, given = f"tcn.mb_ms_tcn.network.{level}", 768 if level else 512
        shapes |= biased(f"{block}.downsample", 768, given, 1)
        shapes |= {f"{block}.relu_final.weight": (768,)} if prelu else {}
        for stage, inputs in enumerate([given, 768]):
            for number, kernel in enumerate(KERNELS):
                branch = f"{block}.cbcr{stage}_{number}"
                shapes |= biased(f"{branch}.conv", 256, inputs, kernel)
                shapes |= norm(f"{branch}.batchnorm", 256)
                shapes |= {f"{branch}.non_lin.weight": (256,)} if prelu else {}
    return shapes


def dctcn(boundaries):
    root = "tcn.tcn_trunk.features"
    shapes = front_end("frontend3D", "trunk") | biased("tcn.tcn_output", CLASSES, 1664)
    shapes |= norm(f"{root}.norm5", 1664) | {f"{root}.transition0.prelu.weight": (512,)}
    for group in range(4):
        shapes[f"{root}.transition{group}.conv.weight"] = (
            512,
            1664 if group else 512 + boundaries,
            1,
        )
        shapes |= norm(f"{root}.transition{group}.norm", 512)
        for layer, given in enumerate([512, 896, 1280], start=1):
            block = f"{root}.denseblock{group + 1}.denselayer{layer}"
            shapes |= biased(f"{block}.downsample", 384, given, 1)
            for number, kernel in enumerate(KERNELS):
                shapes[f"{block}.cbcr0_se_{number}.fc.0.weight"] = (given // 16, given)
                shapes[f"{block}.cbcr0_se_{number}.fc.2.weight"] = (given, given // 16)
                for stage, inputs in enumerate([given, 384]):
                    shapes |= biased(f"{block}.cbcr{stage}_{number}.net.0", 128, inputs, kernel)
                    shapes |= norm(f"{block}.cbcr{stage}_{number}.net.1", 128)
    return shapes


def bigru(extras):
    shapes = front_end("video_cnn.frontend3D", "video_cnn.resnet18", excite=extras)
    shapes |= norm("video_cnn.resnet18.bn", 512) | biased("v_cls", CLASSES, 2048)
    for layer in range(3):
        for way in f"l{layer}", f"l{layer}_reverse":
            shapes[f"gru.weight_ih_{way}"] = (3072, 2048 if layer else 512 + extras)
            shapes[f"gru.weight_hh_{way}"] = (3072, 1024)
            shapes |= {f"gru.bias_ih_{way}": (3072,), f"gru.bias_hh_{way}": (3072,)}
    return shapes


LAYOUTS = {
    "mstcn-swish": ("model_state_dict", mstcn(prelu=False)),
    "mstcn-prelu": ("model_state_dict", mstcn(prelu=True)),
    "dctcn": ("model_state_dict", dctcn(boundaries=False)),
    "dctcn-boundaries": ("model_state_dict", dctcn(boundaries=True)),
    "bigru": ("video_model", bigru(extras=False)),
    "bigru-se-boundaries": ("video_model", bigru(extras=True)),
}


def uniform(key, shape):
    random = np.random.default_rng(zlib.crc32(key.encode()))
    return torch.from_numpy(random.random(shape, np.float32))


def seeded_checkpoint(name):
    holder, shapes = LAYOUTS[name]
    weights = {}
    for key, shape in shapes.items():
        values = uniform(key, shape)
        if len(shape) > 1:
            weights[key] = (values * 2 - 1) * float(4 / np.prod(shape[1:])) ** 0.5
        elif "relu" in key or "non_lin" in key or key.endswith("3D.2.weight"):
            weights[key] = values / 2
        else:
            weights[key] = values + 0.5 if key.endswith(("weight", "var")) else (values - 0.5) / 5
    return {holder: weights, "epoch": 80}


def seeded_track():
    """29 frames of 96×96, of smooth blotches that move."""
    coarse = uniform("track", (1, 1, 8, 12, 12))
    return (255 * torch.nn.functional.interpolate(coarse, (29, 96, 96), mode="trilinear"))[
        0, 0
    ].byte()
