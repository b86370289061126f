"""Convert published checkpoints: rename their keys, and infer a configuration from their shapes.

Two families are supported, both trained on LRW: mpc001's ResNet-18 with MS-TCN or DC-TCN, and
VIPL's ResNet-18 with BiGRU. The files hold no configuration.
"""

import re
from collections.abc import Callable
from typing import Any

from torch import Tensor

from lipread_core.utils.errors import LipreadError

StateDict = dict[str, Tensor]

RESNET_STEM_CHANNELS = 64
RESNET_OUT_FEATURES = 512

# Regular expressions and their replacements, applied in order to every key.
KEY_RENAMES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^(module\.)?(video_cnn\.)?", ""),
    (r"^frontend3D\.0", "frontend.stem.conv"),
    (r"^frontend3D\.1", "frontend.stem.norm"),
    (r"^frontend3D\.2", "frontend.stem.act"),
    (r"^(?:trunk|resnet18)\.layer(\d)", lambda match: f"frontend.stages.{int(match[1]) - 1}"),
    (r"^resnet18\.bn", "frontend.norm"),
    (r"\.relu(\d)", r".act\1"),
    (r"\.conv3", ".squeeze_excite.0"),
    (r"\.conv4", ".squeeze_excite.2"),
    (r"^gru", "backends.0.rnn"),
    (r"^v_cls|^tcn\.tcn_output", "head.output"),
    (r"^tcn\.mb_ms_tcn\.network", "backends.0.blocks"),
    (r"^tcn\.tcn_trunk\.features", "backends.0"),
    (r"transition(\d+)", r"transitions.\1"),
    (
        r"denseblock(\d+)\.denselayer(\d+)",
        lambda match: f"groups.{int(match[1]) - 1}.{int(match[2]) - 1}",
    ),
    (r"norm5", "norm"),
    (r"cbcr0_se_(\d)\.fc", r"squeeze_excite.\1"),
    (r"cbcr0_", "branches1."),
    (r"cbcr1_", "branches2."),
    (r"\.net\.0", ".conv"),
    (r"\.net\.1|\.batchnorm", ".norm"),
    (r"\.net\.3|\.non_lin|\.relu_final|\.prelu", ".act"),
    (r"^(backends.*)\.downsample", r"\1.shortcut"),
]


def convert_state_dict(weights: StateDict) -> StateDict:
    """Rename the keys of a published checkpoint to those of `Model`.

    Args:
        weights: The published state dict.

    Returns:
        The same tensors under the new keys. Where the published network has a convolution of kernel
        size 1 and `Model` has a linear layer, the caller must still reshape the weight.
    """
    converted = {}
    for key, tensor in weights.items():
        for pattern, replacement in KEY_RENAMES:
            key = re.sub(pattern, replacement, key)
        converted[key] = tensor
    return converted


def infer_settings(weights: StateDict, activation: str) -> tuple[str, dict[str, Any]]:
    """Infer the architecture and the preprocessing of a published checkpoint.

    Args:
        weights: The result of `convert_state_dict`.
        activation: "relu" or "swish", which the weights cannot distinguish. It applies to an mpc001
            model without PReLU.

    Returns:
        The name of the model family, and the settings of a `Config`.

    Raises:
        LipreadError: If the architecture is not supported.
    """
    if "frontend.stem.conv.weight" not in weights:
        raise LipreadError("It has no video frontend: audio models cannot be imported.")
    if len(weights["frontend.stem.conv.weight"]) != RESNET_STEM_CHANNELS:
        raise LipreadError("It is a ShuffleNet model: only ResNet-18 models can be imported.")
    if "backends.0.rnn.weight_ih_l0" in weights:
        return "vipl-bigru", _infer_vipl_settings(weights)
    settings = _infer_mpc001_settings(weights, activation)
    return f"mpc001-{settings['backs'][0]['kind']}", settings


def _infer_mpc001_settings(weights: StateDict, activation: str) -> dict[str, Any]:
    if "frontend.stem.act.weight" in weights:
        activation = "prelu"
    is_dense = "backends.0.transitions.0.conv.weight" in weights
    first_block = "backends.0.groups.0.0" if is_dense else "backends.0.blocks.0"
    if f"{first_block}.branches1.0.conv.weight" not in weights:
        raise LipreadError("Its backend is not supported: import an MS-TCN, DC-TCN or BiGRU model.")

    branch_count = _count_children(weights, f"{first_block}.branches1")
    branch_weights = [
        weights[f"{first_block}.branches1.{index}.conv.weight"] for index in range(branch_count)
    ]
    branch_channels, block_in_features, _ = branch_weights[0].shape
    backend: dict[str, Any] = {
        "width": branch_channels,
        "kernels": [weight.shape[2] for weight in branch_weights],
        "activation": activation,
    }
    if is_dense:
        block_count = _count_children(weights, "backends.0.groups.0")
        if block_count != 3:
            raise LipreadError(
                f"Its DC-TCN has {block_count} blocks in a group: only the published three, with "
                "dilations 1, 2 and 5, can be imported."
            )
        backend |= {
            "kind": "dctcn",
            "groups": _count_children(weights, "backends.0.groups"),
            "reduced": block_in_features,
            "squeeze_excite": f"{first_block}.squeeze_excite.0.0.weight" in weights,
        }
        in_features = weights["backends.0.transitions.0.conv.weight"].shape[1]
    else:
        block_count = _count_children(weights, "backends.0.blocks")
        backend |= {"kind": "mstcn", "dilations": [2**index for index in range(block_count)]}
        in_features = block_in_features
    return {
        "view": {"crop": {"region": "wide-mouth"}, "marks": "mpc001"},
        "front": {"kind": "resnet", "activation": activation, "final_norm": False},
        "backs": [backend],
        "boundaries": in_features == RESNET_OUT_FEATURES + 1,
    }


def _infer_vipl_settings(weights: StateDict) -> dict[str, Any]:
    gate_features, in_features = weights["backends.0.rnn.weight_ih_l0"].shape
    layer_keys = [key for key in weights if re.fullmatch(r"backends\.0\.rnn\.weight_ih_l\d+", key)]
    is_lrw_1000 = len(weights["head.output.bias"]) == 1000
    return {
        "view": {
            "crop": {"region": "lrw-box"},
            "mean": 0,
            "std": 1,
            "marks": "vipl",
            "window": 40 if is_lrw_1000 else 29,
        },
        "front": {
            "kind": "resnet",
            "squeeze_excite": "frontend.stages.0.0.squeeze_excite.0.weight" in weights,
        },
        "backs": [{"kind": "bigru", "width": gate_features // 3, "layers": len(layer_keys)}],
        "boundaries": in_features == RESNET_OUT_FEATURES + 1,
    }


def _count_children(weights: StateDict, module_name: str) -> int:
    """Count the direct submodules of `module_name` that have weights."""
    prefix = f"{module_name}."
    child_keys = [key.removeprefix(prefix) for key in weights if key.startswith(prefix)]
    return len({key.split(".")[0] for key in child_keys})
