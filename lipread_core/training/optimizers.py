"""The optimizers and the learning rate schedule."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lipread_core.checkpoints.config import Config

MUON_MOMENTUM = 0.95
ADAM_UPDATE_RMS = 0.2  # The typical root mean square of an Adam update.
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # From Jordan et al. (2024).


def compute_learning_rate(config: Config, step: int, total_steps: int) -> float:
    """Compute a linear warm-up, followed by a cosine decay to zero.

    Args:
        config: Its `learning_rate` is the peak, and its `warmup` the fraction of warm-up steps.
        step: The index of the optimizer step, from 0.
        total_steps: The number of steps in the run.

    Returns:
        The learning rate of that step.
    """
    warmup_steps = round(config.warmup * total_steps)
    if step < warmup_steps:
        return config.learning_rate * (step + 1) / warmup_steps
    angle = math.pi * (step - warmup_steps) / (total_steps - warmup_steps)
    return config.learning_rate * (1 + math.cos(angle)) / 2


def build_optimizer(network: nn.Module, config: Config, precision: str) -> torch.optim.Optimizer:
    """Build the optimizer that `config.optimiser` names.

    AdamW and Muon apply no weight decay to biases and other one-dimensional parameters.

    Args:
        network: The module to optimize.
        config: The training configuration.
        precision: The precision of training. With "bf16", Muon orthogonalizes in bfloat16.

    Returns:
        The optimizer. The caller sets its learning rate before each step.
    """
    options: dict[str, Any] = {"betas": config.betas, "weight_decay": config.weight_decay}
    if config.optimiser == "adam":
        return torch.optim.Adam(network.parameters(), fused=True, **options)
    hidden_weights, output_weights, vectors = [], [], []
    for name, parameter in network.named_parameters():
        if parameter.dim() <= 1:
            vectors.append(parameter)
        elif ".output." in name:
            output_weights.append(parameter)
        else:
            hidden_weights.append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": hidden_weights},
        {"params": output_weights},
        {"params": vectors, "weight_decay": 0},
    ]
    if config.optimiser == "muon":
        return Muon(groups, use_bf16=precision == "bf16", fused=True, **options)
    return torch.optim.AdamW(groups, fused=True, **options)


class Muon(torch.optim.AdamW):
    """Orthogonalized momentum (Jordan et al., 2024) for the first group, and AdamW for the others.

    `torch.optim.Muon` accepts only matrices, and nearly all weights here are convolution kernels.

    Args:
        *args: The parameter groups, as for AdamW.
        use_bf16: Whether to orthogonalize in bfloat16.
        **options: As for AdamW.
    """

    def __init__(self, *args: Any, use_bf16: bool, **options: Any) -> None:
        super().__init__(*args, **options)
        self.use_bf16 = use_bf16
        # This makes fp16's GradScaler unscale and check the gradients before it calls `step`.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        """Update all parameters, and clear the first group's gradients. `closure` is ignored."""
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not self.state[weight]:  # AdamW expects a step count when it loads a state.
                self.state[weight] = {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MUON_MOMENTUM)
            nesterov_update = weight.grad.lerp(momentum, MUON_MOMENTUM)
            update = _orthogonalize_matrix(nesterov_update.flatten(1), self.use_bf16)
            # Match the size of an Adam update, so that one learning rate serves both.
            scale = ADAM_UPDATE_RMS * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * scale)
            weight.grad = None  # AdamW skips a parameter without a gradient.
        super().step()


def _orthogonalize_matrix(matrix: Tensor, use_bf16: bool = False) -> Tensor:  # (M, N) -> (M, N)
    """Move all singular values near 1 by Newton-Schulz iteration, and keep the singular vectors."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if is_tall else matrix  # A wide matrix has the smaller Gram matrix.
    x = x / (x.norm() + 1e-7)
    if use_bf16:
        x = x.bfloat16()
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        # x = linear * x + (cubic * gram + quintic * gram @ gram) @ x
        gram = x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.addmm(x, polynomial, x, beta=linear)
    return x.T if is_tall else x
