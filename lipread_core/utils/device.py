"""The device and the precision that a model computes with."""

import os
import platform
from dataclasses import dataclass

import torch

from lipread_core.utils.errors import LipreadError

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


@dataclass(frozen=True)
class DeviceConfig:
    """Where and how precisely to compute.

    Attributes:
        device: A CPU or CUDA device. CUDA without an index is the process's current GPU.
        precision: "bf16", "fp16" or "fp32".
    """

    device: torch.device
    precision: str

    @property
    def dtype(self) -> torch.dtype:
        """The tensor type of `precision`."""
        return DTYPES[self.precision]

    def autocast(self, enabled: bool = True) -> torch.autocast:
        """Return a context that computes in `precision`, or in fp32 if `enabled` is false."""
        is_reduced = enabled and self.precision != "fp32"
        return torch.autocast(self.device.type, self.dtype if is_reduced else None, is_reduced)

    def describe(self) -> str:
        """Return a description such as "2 CPU threads (x86_64), bf16"."""
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        thread_count = torch.get_num_threads()
        noun = "thread" if thread_count == 1 else "threads"
        return f"{thread_count} CPU {noun} ({platform.machine()}), {self.precision}"


def resolve_device(device: str | None = None, precision: str | None = None) -> DeviceConfig:
    """Validate a choice of device and precision, and fill in the defaults.

    Args:
        device: "cpu", "cuda" or "cuda:N". The default is `LIPREAD_DEVICE`, or else a GPU if torch
            can use one.
        precision: "bf16", "fp16" or "fp32". The default is `LIPREAD_PRECISION`, or else the
            fastest on the device.

    Returns:
        The resolved configuration.
    """
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    torch_device = _parse_device(str(device or os.environ.get("LIPREAD_DEVICE") or default_device))
    precision = precision or os.environ.get("LIPREAD_PRECISION")
    if precision and precision not in DTYPES:
        raise LipreadError(
            f"`precision` (or LIPREAD_PRECISION) is {precision!r}: use one of {', '.join(DTYPES)}."
        )
    return DeviceConfig(torch_device, precision or _find_fastest_precision(torch_device))


def _parse_device(name: str) -> torch.device:
    gpu_count = torch.cuda.device_count() if name.startswith("cuda") else 0
    valid_names = ["cpu"]
    if gpu_count:
        valid_names += ["cuda", *(f"cuda:{index}" for index in range(gpu_count))]
    if name not in valid_names:
        raise LipreadError(
            f"`device` is {name!r}, which torch cannot use here: use cpu, or cuda or cuda:N for "
            f"one of this machine's {torch.cuda.device_count()} GPUs."
        )
    return torch.device(name)


def _find_fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # Without the instructions for it, bf16 is slower than fp32.
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
