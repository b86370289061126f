"""Faster forms of ordinary torch layers. The networks are complete and correct without them.

`apply_fast_paths` changes the class of a layer to a subclass that computes the same function in
another way. `build_inference_copy` also folds each BatchNorm into its convolution.

Shapes stay those of torch, but the order of the values in memory differs:

- Channels-last, (N, H, W, C), is the default. It has the best-tuned convolution kernels.
- Spatial-major, (H, W, N, C), is used for bf16 on a CPU. CPU kernels vectorize along an image's
  rows, and a row of a late feature map has only three pixels. With the frames as a third,
  innermost spatial axis, every row is long, and kernel taps that only meet padding are skipped.

Code that follows a fast layer must therefore call `reshape` or `flatten` instead of `view`.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_weights

Network = TypeVar("Network", bound=nn.Module)
Convolution = nn.Conv1d | nn.Conv2d | nn.Conv3d
BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d

MAX_FOLDING_RELATIVE_ERROR = 1e-3  # Rounding alone gives about 1e-6.


def apply_fast_paths(network: nn.Module) -> None:
    """Switch the layers of `network` to their fast forms, in place.

    The Parameter objects, their order and shapes, and the state-dict keys stay the same, and a
    second call changes nothing. Convolution weights get new strides, so call this before an
    optimizer creates its state.

    A layer is switched only if it has exactly a torch type, with hyperparameters that the fast
    form supports. The layers of a class from outside this package, such as a plugin, stay as they
    are, because its `forward` may rely on contiguous outputs.

    Args:
        network: Any module tree.
    """
    for layer in _list_eligible_layers(network, is_parent_eligible=True):
        fast_class = _select_fast_class(layer)
        if fast_class is None:
            continue
        layer.__class__ = fast_class
        if isinstance(layer, Convolution):
            layer.weight.data = _to_channels_last(layer.weight.data)
            if layer.weight.grad is not None:  # Fused optimizers assume the weight's strides.
                layer.weight.grad = _to_channels_last(layer.weight.grad)


def build_inference_copy(
    network: Network, forward: Callable[[Network], Tensor], dtype: torch.dtype
) -> Network:
    """Copy `network` for inference under autocast, with fast paths and with BatchNorm folded.

    Args:
        network: A module in evaluation mode. It is not changed.
        forward: Runs a network on a fixed sample input. See `fold_batch_norm`.
        dtype: The autocast dtype. Convolution and GRU weights are rounded to it once, instead of
            in every forward pass.

    Returns:
        The copy.
    """
    with torch.autocast(next(network.parameters()).device.type, enabled=False):
        folded = fold_batch_norm(network, forward)
    for module in folded.modules():
        if isinstance(module, Convolution | nn.GRU):
            module.to(dtype)
    return folded


# Layer selection


def _list_eligible_layers(module: nn.Module, is_parent_eligible: bool) -> list[nn.Module]:
    """List the modules of the tree, except the torch layers that an external class owns."""
    package = type(module).__module__.partition(".")[0]
    is_eligible = is_parent_eligible if package == "torch" else package == "lipread_core"
    layers = [module] if is_eligible else []
    for child in module.children():
        layers.extend(_list_eligible_layers(child, is_eligible))
    return layers


def _select_fast_class(layer: nn.Module) -> type[nn.Module] | None:
    """Return the class that computes the same function as `layer`, if there is one."""
    if type(layer) is nn.Conv1d and _is_standard_convolution(layer):
        return FastConv1d
    if type(layer) is nn.Conv2d and _is_standard_frame_convolution(layer):
        return FastConv2d
    if type(layer) is nn.Conv3d and _is_standard_frame_convolution(layer) and layer.stride[0] == 1:
        return FastConv3d
    if type(layer) is nn.BatchNorm1d:
        return FastBatchNorm1d
    if type(layer) is nn.BatchNorm2d:
        return FastBatchNorm2d
    if type(layer) is nn.MaxPool2d and not layer.return_indices:
        return FastMaxPool2d
    if type(layer) is nn.AdaptiveAvgPool2d and layer.output_size in (1, (1, 1)):
        return FastGlobalAvgPool2d
    if type(layer) is nn.GRU and layer.bidirectional and layer.batch_first and layer.bias:
        return FastGRU
    if type(layer) is nn.Sequential and _ends_with_relu_and_max_pool(layer):
        return FastSequential
    return None


def _is_standard_convolution(conv: Convolution) -> bool:
    return conv.groups == 1 and conv.padding_mode == "zeros"


def _is_standard_frame_convolution(conv: Convolution) -> bool:
    has_numeric_padding = not isinstance(conv.padding, str)
    return _is_standard_convolution(conv) and has_numeric_padding and max(conv.dilation) == 1


def _ends_with_relu_and_max_pool(layers: nn.Sequential) -> bool:
    if len(layers) < 2:
        return False
    activation, pool = layers[-2], layers[-1]
    is_relu = type(activation) is nn.ReLU and not activation.inplace
    is_max_pool = type(pool) in (nn.MaxPool2d, FastMaxPool2d) and not pool.return_indices
    return is_relu and is_max_pool


# Memory layouts


def should_use_spatial_major_layout(x: Tensor) -> bool:
    """Decide whether to process `x` in the spatial-major layout.

    Args:
        x: A layer's input.

    Returns:
        True for a batch of bf16 images on a CPU. In fp32, torch gives small volumes to a slower
        kernel.
    """
    return x.dim() == 4 and x.device.type == "cpu" and x.dtype == torch.bfloat16


def _to_channels_last(weight: Tensor) -> Tensor:
    """Lay out a convolution weight as the channels-last 2D kernel that its fast form reads."""
    if weight.dim() == 3:
        return _to_channels_last(weight.unsqueeze(2)).squeeze(2)
    if weight.dim() == 5:
        return _to_channels_last(weight.flatten(1, 2)).unflatten(1, weight.shape[1:3])
    return weight.to(memory_format=torch.channels_last)


def _view_sequence_as_image(x: Tensor) -> Tensor:  # (B, C, T) -> (B, C, 1, T)
    """Add a height axis, with the strides of a channels-last image if `x` lies as (B, T, C)."""
    return x.mT.unsqueeze(1).permute(0, 3, 1, 2)


def _view_image_as_sequence(x: Tensor) -> Tensor:  # (B, C, 1, T) -> (B, C, T)
    """Remove the height axis, such that the gradient also has channels-last strides."""
    return x.permute(0, 2, 3, 1).squeeze(1).mT


def _subsample_pixels(x: Tensor, stride: Sequence[int]) -> Tensor:  # (N, C, H, W)
    """Select every `stride`-th row and column, slicing the axes in their memory order."""
    row_step, column_step = stride
    if should_use_spatial_major_layout(x):
        return x.permute(2, 3, 0, 1)[::row_step, ::column_step].permute(2, 3, 0, 1)
    subsampled = x.permute(0, 2, 3, 1)[:, ::row_step, ::column_step]
    return subsampled.contiguous().permute(0, 3, 1, 2)


def _convolve_frames(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int], padding: Sequence[Any]
) -> Tensor:  # (N, C, H, W) -> (N, C', H', W')
    """Compute `F.conv2d` in the layout that suits `x`, avoiding two oneDNN bugs."""
    kernel_size = weight.shape[2:]
    if kernel_size == (1, 1) and max(stride) > 1 and not any(padding):
        # oneDNN's gradient of a strided 1×1 convolution overruns its buffer with few channels.
        x = _subsample_pixels(x, stride)
        stride = (1, 1)

    # oneDNN's 3D weight gradient is wrong where the kernel is larger than the feature map.
    if not should_use_spatial_major_layout(x) or min(x.shape[2:]) < max(kernel_size):
        return F.conv2d(x, weight, bias, stride, padding)

    volume = x.permute(2, 3, 0, 1).contiguous()[None].permute(0, 4, 1, 2, 3)  # (1, C, H, W, N)
    kernel = weight.permute(0, 2, 3, 1)[:, :, :, None].permute(0, 4, 1, 2, 3)  # (C', C, h, w, 1)
    output = F.conv3d(volume, kernel, bias, (*stride, 1), (*padding, 0))
    return output.permute(0, 2, 3, 4, 1).squeeze(0).permute(2, 3, 0, 1)


# Fast layers


class FastConv1d(nn.Conv1d):
    """Conv1d as a channels-last Conv2d of height 1, so that (B, T, C) features are not copied."""

    def forward(self, x: Tensor) -> Tensor:  # (B, C, T) -> (B, C', T')
        if x.dim() != 3:
            return super().forward(x)
        padding = self.padding if isinstance(self.padding, str) else (0, *self.padding)
        output = F.conv2d(
            _view_sequence_as_image(x),
            _view_sequence_as_image(self.weight),
            self.bias,
            stride=(1, *self.stride),
            padding=padding,
            dilation=(1, *self.dilation),
        )
        return _view_image_as_sequence(output)


class FastConv2d(nn.Conv2d):
    """Conv2d in the channels-last or the spatial-major layout."""

    def forward(self, x: Tensor) -> Tensor:  # (N, C, H, W) -> (N, C', H', W')
        if x.dim() != 4:
            return super().forward(x)
        return _convolve_frames(x, self.weight, self.bias, self.stride, self.padding)


class FastConv3d(nn.Conv3d):
    """Conv3d as a Conv2d whose input channels are a frame stacked with its neighbors.

    The sum is the same, but channels-last 2D kernels are far better tuned than 3D ones.
    """

    def forward(self, x: Tensor) -> Tensor:  # (B, C, T, H, W) -> (B, C', T', H', W')
        if x.dim() != 5:
            return super().forward(x)
        frames = x.transpose(1, 2)
        if torch.is_autocast_enabled(x.device.type) and x.dtype == torch.float32:
            # Casting before stacking halves the memory that is copied.
            frames = frames.to(torch.get_autocast_dtype(x.device.type))
        stacked = self._stack_neighbors(frames)
        kernel = self.weight.flatten(1, 2)
        output = _convolve_frames(stacked, kernel, self.bias, self.stride[1:], self.padding[1:])
        return output.unflatten(0, (len(x), -1)).transpose(1, 2)

    def _stack_neighbors(self, frames: Tensor) -> Tensor:  # (B, T, C, H, W) -> (B×T', C×K, H, W)
        _, _, channel_count, height, width = frames.shape
        kernel_frames = self.kernel_size[0]
        time_padding = int(self.padding[0])
        padded = F.pad(frames, (0, 0, 0, 0, 0, 0, time_padding, time_padding))
        windows = padded.unfold(1, kernel_frames, 1)  # (B, T', C, H, W, K)
        stacked_channels = channel_count * kernel_frames
        if should_use_spatial_major_layout(frames[0]):
            stacked = windows.permute(3, 4, 0, 1, 2, 5).reshape(height, width, -1, stacked_channels)
            return stacked.permute(2, 3, 0, 1)
        stacked = windows.permute(0, 1, 3, 4, 2, 5).reshape(-1, height, width, stacked_channels)
        return stacked.permute(0, 3, 1, 2)


class FastBatchNorm1d(nn.BatchNorm1d):
    """BatchNorm1d on an image of height 1, because only images have a channels-last kernel."""

    def forward(self, x: Tensor) -> Tensor:  # (B, C, T) or (N, C) -> the same
        super()._check_input_dim(x)
        if x.dim() == 2:
            return super().forward(x)
        return _view_image_as_sequence(super().forward(_view_sequence_as_image(x)))

    def _check_input_dim(self, x: Tensor) -> None:
        """Accept the image, as `forward` has checked the original input."""


class FastBatchNorm2d(nn.BatchNorm2d):
    """BatchNorm2d that keeps the spatial-major layout."""

    def forward(self, x: Tensor) -> Tensor:  # (N, C, H, W) -> the same
        if not should_use_spatial_major_layout(x):
            return super().forward(x)
        # The statistics cover all axes except the channels, so any of them can be the batch axis.
        return super().forward(x.permute(2, 1, 3, 0)).permute(3, 1, 0, 2)


class FastMaxPool2d(nn.MaxPool2d):
    """MaxPool2d that keeps the spatial-major layout."""

    def forward(self, x: Tensor) -> Tensor:  # (N, C, H, W) -> (N, C, H', W')
        if not should_use_spatial_major_layout(x):
            return super().forward(x)
        image = x.permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)  # (1, N×C, H, W)
        pooled = super().forward(image).permute(0, 2, 3, 1).squeeze(0)
        return pooled.unflatten(2, x.shape[:2]).permute(2, 3, 0, 1)


class FastGlobalAvgPool2d(nn.AdaptiveAvgPool2d):
    """AdaptiveAvgPool2d(1) that reduces the axes in their memory order."""

    def forward(self, x: Tensor) -> Tensor:  # (N, C, H, W) -> (N, C, 1, 1)
        if should_use_spatial_major_layout(x):
            return x.permute(2, 3, 0, 1).mean(dim=(0, 1))[..., None, None]
        return x.mean(dim=(-2, -1))[..., None, None]


class FastSequential(nn.Sequential):
    """Sequential that runs a final ReLU and MaxPool2d in the opposite order.

    The two commute, and after pooling with stride 2 the ReLU has a quarter of the work.
    """

    def forward(self, x: Tensor) -> Tensor:
        layers = list(self)
        if _ends_with_relu_and_max_pool(self):  # The layers may have been sliced or replaced.
            layers[-2:] = reversed(layers[-2:])
        for layer in layers:
            x = layer(x)
        return x


class FastGRU(nn.GRU):
    """Bidirectional GRU with a cheaper gradient for its recurrent weights, for CPU training.

    On a CPU, torch writes a whole matrix of that gradient for each frame. Here it is one matrix
    product after the last frame. Only first-order gradients are supported in training mode.
    """

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        is_cpu_batch = isinstance(input, Tensor) and input.dim() == 3 and input.is_cpu
        if not (self.training and is_cpu_batch and hx is None):
            return super().forward(input, hx)
        x = input.transpose(0, 1)  # (T, B, D)
        final_states = []
        for layer_index in range(self.num_layers):
            if layer_index > 0:
                x = F.dropout(x, self.dropout)
            forward_states = _run_gru_direction(x, *self.all_weights[2 * layer_index])
            reverse_states = _run_gru_direction(x.flip(0), *self.all_weights[2 * layer_index + 1])
            final_states.extend([forward_states[-1], reverse_states[-1]])
            x = torch.cat([forward_states, reverse_states.flip(0)], dim=2)
        return x.transpose(0, 1), torch.stack(final_states)


def _run_gru_direction(
    x: Tensor, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor, bias_hh: Tensor
) -> Tensor:  # (T, B, D) -> (T, B, hidden_size)
    """Run one direction of one layer from a zero state, by the equations of `nn.GRU`."""
    hidden_size = weight_hh.shape[1]
    split_sizes = [2 * hidden_size, hidden_size]  # The reset and update gates, then the candidate.
    input_terms = F.linear(x, weight_ih, bias_ih)  # (T, B, 3×hidden_size)
    states = [x.new_zeros(x.shape[1], hidden_size, dtype=weight_hh.dtype)]
    hidden_offsets = bias_hh + _DeferredWeightGradient.apply(weight_hh, states, input_terms.shape)
    detached_weight = weight_hh.detach().to(input_terms.dtype).T

    for input_term, hidden_offset in zip(input_terms, hidden_offsets, strict=True):
        hidden_term = hidden_offset + states[-1] @ detached_weight
        input_gates, input_candidate = input_term.split(split_sizes, dim=1)
        hidden_gates, hidden_candidate = hidden_term.split(split_sizes, dim=1)
        reset_gate, update_gate = torch.sigmoid(input_gates + hidden_gates).chunk(2, dim=1)
        candidate = torch.tanh(input_candidate + reset_gate * hidden_candidate)
        states.append(torch.lerp(candidate, states[-1], update_gate))

    output = torch.stack(states[1:])
    # The backward pass reads this list. Without detaching, the graph would reference itself.
    states[:] = [state.detach() for state in states[:-1]]
    return output


class _DeferredWeightGradient(torch.autograd.Function):
    """Zeros to add to each step's product. Their gradient times the states is the weight's."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(context: Any, weight: Tensor, states: list[Tensor], shape: torch.Size) -> Tensor:
        context.states = states
        return weight.new_zeros(shape)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.flatten(0, 1).T @ torch.cat(context.states), None, None


# BatchNorm folding


@torch.no_grad()
def fold_batch_norm(network: Network, forward: Callable[[Network], Tensor]) -> Network:
    """Copy `network` with fast paths, and merge each BatchNorm into the convolution before it.

    Args:
        network: A module in evaluation mode. It is not changed.
        forward: Runs a network on a fixed sample input. It is traced to find the layer pairs.

    Returns:
        The folded copy. If folding changes the output, as when a convolution's output is also used
        elsewhere, a copy without folding.
    """
    # After a plain Conv3d, `TimeToBatch` copies, which would hide the pair from the trace.
    folded = _copy_with_fast_paths(network)
    conv_by_norm, expected = _trace_conv_norm_pairs(folded, forward)
    for parent in list(folded.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, BatchNorm) and child in conv_by_norm:
                _merge_weights(conv_by_norm[child], child)
                setattr(parent, name, nn.Identity())
    if (forward(folded) - expected).norm() <= MAX_FOLDING_RELATIVE_ERROR * expected.norm():
        return folded
    return _copy_with_fast_paths(network)


def _copy_with_fast_paths(network: Network) -> Network:
    duplicate = copy.deepcopy(network)
    apply_fast_paths(duplicate)
    return duplicate


def _trace_conv_norm_pairs(
    network: Network, forward: Callable[[Network], Tensor]
) -> tuple[dict[nn.Module, Convolution], Tensor]:
    """Return the convolution whose output each BatchNorm receives, and the network's output."""
    conv_outputs: list[tuple[Convolution, Tensor]] = []
    conv_by_norm: dict[nn.Module, Convolution] = {}

    def record_call(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, Convolution):
            conv_outputs.append((module, output))
        elif isinstance(module, BatchNorm) and module.track_running_stats:
            for conv, conv_output in conv_outputs:
                if _is_view_with_same_channels(inputs[0], conv_output):
                    conv_by_norm[module] = conv

    hooks = [module.register_forward_hook(record_call) for module in network.modules()]
    output = forward(network)
    for hook in hooks:
        hook.remove()
    return conv_by_norm, output


def _is_view_with_same_channels(x: Tensor, source: Tensor) -> bool:
    """Check that `x` is `source` or a view of it, as after merging the batch and time axes."""
    has_same_memory = x.data_ptr() == source.data_ptr() and x.numel() == source.numel()
    return has_same_memory and x.size(1) == source.size(1) and x.stride(1) == source.stride(1)


def _merge_weights(conv: Convolution, norm: BatchNorm) -> None:
    assert norm.running_mean is not None and norm.running_var is not None
    conv.weight, conv.bias = fuse_conv_bn_weights(
        conv.weight,
        conv.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
    )
