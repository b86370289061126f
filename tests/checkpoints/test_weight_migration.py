import pytest
import torch
from torch.nn import functional as F

from lipread_core.checkpoints.migrations import migrate_weights


@pytest.mark.parametrize("prefix", ["", "model."])
@pytest.mark.parametrize(
    ("stored_key", "expected_key"),
    [
        ("front.stem.weight", "frontend.stem.conv.weight"),
        ("front.stem_norm.running_var", "frontend.stem.norm.running_var"),
        ("front.stem_act.weight", "frontend.stem.act.weight"),
        ("front.stages.10.0.weight", "frontend.stages.10.conv.weight"),
        ("front.stages.0.1.bias", "frontend.stages.0.norm.bias"),
        ("front.stages.0.1.conv1.weight", "frontend.stages.0.1.conv1.weight"),
        ("front.stages.1.0.downsample.1.bias", "frontend.stages.1.0.downsample.1.bias"),
        ("front.stages.1.0.excite.0.weight", "frontend.stages.1.0.squeeze_excite.0.weight"),
        ("backs.0.blocks.1.first.2.conv.bias", "backends.0.blocks.1.branches1.2.conv.bias"),
        ("backs.0.blocks.1.second.2.norm.bias", "backends.0.blocks.1.branches2.2.norm.bias"),
        ("head.decoder.project.weight", "head.decoder.projection.weight"),
    ],
)
def test_migrate_weights_renames_key(prefix, stored_key, expected_key):
    migrated = migrate_weights({prefix + stored_key: torch.zeros(1)}, {})
    assert list(migrated) == [prefix + expected_key]


def test_migrate_weights_converts_stacked_kernel_to_conv3d():
    torch.manual_seed(0)
    stored = torch.randn(4, 3 * 5, 7, 7)
    clip = torch.randn(1, 3, 5, 9, 9)
    migrated = migrate_weights({"weight": stored}, {"weight": torch.empty(4, 3, 5, 7, 7)})
    expected = F.conv2d(clip.flatten(1, 2), stored)
    assert torch.allclose(F.conv3d(clip, migrated["weight"])[:, :, 0], expected, atol=1e-4)


def test_migrate_weights_converts_temporal_kernel_to_conv1d():
    stored = torch.randn(4, 6, 1, 3)
    migrated = migrate_weights({"weight": stored}, {"weight": torch.empty(4, 6, 3)})
    assert torch.equal(migrated["weight"], stored[:, :, 0])


def test_migrate_weights_does_not_reshape_different_layer_of_equal_size():
    migrated = migrate_weights(
        {"weight": torch.zeros(4, 6, 1, 3)}, {"weight": torch.empty(6, 4, 3)}
    )
    assert migrated["weight"].shape == (4, 6, 1, 3)
