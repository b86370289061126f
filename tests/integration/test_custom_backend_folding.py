"""Folding BatchNorm keeps the output of a backend that a user wrote."""

import pytest
import torch
from torch import nn

import lipread_core as lr


class CustomBackend(nn.Module):
    def __init__(self, channels, compute):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 1)
        self.norm = nn.BatchNorm2d(channels)
        self.compute = compute
        self.norm.running_mean.fill_(1)
        self.norm.running_var.fill_(4)

    def forward(self, x, lengths):
        return self.compute(self, x.mT[..., None])[..., 0].mT


@pytest.mark.parametrize(
    "compute",
    [
        lambda module, x: module.conv(module.norm(x)),
        lambda module, x: module.norm(module.conv(x).relu()),
        lambda module, x: module.norm(module.conv(x).relu_()),
        lambda module, x: module.norm(y := module.conv(x)) + y,
    ],
    ids=["pre-activation", "activation between", "in-place activation", "shared output"],
)
def test_folded_model_matches_unfolded_model(tiny_run, compute):
    torch.manual_seed(0)
    model = lr.load_run(tiny_run.name, device="cpu", precision="fp32").model
    model.backends.append(CustomBackend(model.backends[-1].out_features, compute))
    sample = tiny_run.clip(tiny_run.predictions.iloc[0])
    batch = model.preprocess(sample.build_batch(model.config.view))
    assert torch.allclose(model.eval().folded(batch), model(batch), atol=1e-4)
