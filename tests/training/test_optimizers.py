import pytest
import torch

from lipread_core.checkpoints.config import load_config
from lipread_core.training.optimizers import _orthogonalize_matrix, compute_learning_rate


def test_learning_rate_warms_up_then_matches_torch_cosine_schedule():
    config = load_config("words", {"warmup": 0.2, "learning_rate": 1})
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 16)
    expected = [0.25, 0.5, 0.75, 1]
    for _ in range(16):
        expected += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    actual = [compute_learning_rate(config, step, 20) for step in range(20)]
    assert actual == pytest.approx(expected)


def test_orthogonalize_matrix_keeps_singular_vectors_and_equalizes_singular_values():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(12, 6), full_matrices=False)
    update = _orthogonalize_matrix(left * torch.logspace(0, -1.5, 6) @ right).float()
    assert torch.allclose(left.T @ update @ right.T, torch.eye(6), atol=0.35)
