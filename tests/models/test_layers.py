import pytest
import torch

from lipread_core.models.layers import DropBlock


@pytest.mark.parametrize("map_size", [3, 6, 11])
def test_dropblock_drops_squares_at_its_rate(map_size):
    torch.manual_seed(0)
    layer = DropBlock(0.1, 3)
    ones = torch.ones(4000, 2, map_size, map_size)
    is_dropped = layer(ones) == 0
    block_size = min(3, map_size - 1)
    assert is_dropped.float().mean() == pytest.approx(0.1, abs=0.015)
    assert is_dropped[:, 0].sum(dim=(1, 2)).unique()[1] == block_size**2
    assert layer(ones).mean() == pytest.approx(1, abs=1e-3)
    assert torch.equal(layer.eval()(ones), ones)
