import math

import numpy as np
import pytest
import torch

from lipread_core.models.inhibition import LateralInhibition


def test_lateral_inhibition_follows_equations_1_to_4():
    torch.manual_seed(0)
    feature_count = 5
    k = 10
    layer = LateralInhibition(feature_count, k).double()
    torch.nn.init.normal_(layer.weight, std=0.2)
    torch.nn.init.normal_(layer.bias, std=0.2)
    inputs = torch.randn(feature_count, dtype=float, requires_grad=True)
    upstream_gradient = torch.randn(feature_count, dtype=float)
    output = layer(inputs[None])[0]
    output.backward(upstream_gradient)

    # The equations, one element at a time and with the paper's symbols.
    tensors = inputs, layer.weight, layer.bias, upstream_gradient
    x, w, b, dy = (tensor.detach().numpy() for tensor in tensors)
    y = np.zeros(feature_count)
    dx = np.zeros(feature_count)
    dw = np.zeros((feature_count, feature_count))
    db = np.zeros(feature_count)
    for j in range(feature_count):
        other_indices = [i for i in range(feature_count) if i != j]
        z = sum(x[i] * w[i, j] for i in other_indices) + b[j]
        y[j] = x[j] * (z > 0)
        dx[j] += dy[j] * (z > 0)
        db[j] = dy[j] * x[j] * k / (1 + math.exp(-k * z)) / (1 + math.exp(k * z))
        for i in other_indices:
            dx[i] += db[j] * w[i, j]
            dw[i, j] = db[j] * x[i]

    assert 0 < np.count_nonzero(y) < feature_count
    assert output.detach().numpy() == pytest.approx(y)
    assert inputs.grad.numpy() == pytest.approx(dx)
    assert layer.weight.grad.numpy() == pytest.approx(dw)
    assert layer.bias.grad.numpy() == pytest.approx(db)
