"""Load pretrained models and tokenizers from Hugging Face or from a local directory.

The Hugging Face libraries are slow to import, so each function imports what it needs.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from lipread_core.utils.errors import LipreadError


@contextmanager
def suppress_transformers_warnings() -> Iterator[None]:
    """Make transformers log only errors inside the block, and restore its verbosity afterwards."""
    from transformers import logging

    previous_verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # Its warnings concern API usage, which a user cannot change.
    try:
        yield
    finally:
        logging.set_verbosity(previous_verbosity)


@contextmanager
def _report_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise LipreadError(
            f"The pretrained {name!r} could not be loaded ({type(error).__name__}): check the name "
            "and the network, or pass a directory that contains it."
        ) from None


def load_tokenizer(name: str) -> Any:
    """Load a pretrained tokenizer.

    Args:
        name: A Hugging Face model name or a local directory.

    Returns:
        A transformers tokenizer.

    Raises:
        LipreadError: If loading fails.
    """
    from transformers import AutoTokenizer

    with _report_load_errors(name):
        return AutoTokenizer.from_pretrained(name)


def load_gpt2(name: str) -> Any:
    """Load a GPT-2 model without its language modelling head.

    Args:
        name: A Hugging Face model name or a local directory, with safetensors weights.

    Returns:
        A `transformers.GPT2Model`.

    Raises:
        LipreadError: If loading fails.
    """
    from transformers import GPT2Model

    with _report_load_errors(name):
        return GPT2Model.from_pretrained(name, use_safetensors=True)


def load_whisper(name: str, device: torch.device, dtype: torch.dtype) -> Any:
    """Load a Whisper speech recognizer.

    Args:
        name: A Hugging Face model name or a local directory.
        device: The device to run on.
        dtype: The type of the weights.

    Returns:
        A transformers speech recognition pipeline.

    Raises:
        LipreadError: If loading fails, or the model is not a Whisper model.
    """
    from transformers import pipeline

    with suppress_transformers_warnings(), _report_load_errors(name):
        recognizer = pipeline("automatic-speech-recognition", name, device=device, dtype=dtype)
    if recognizer.model.config.model_type != "whisper":
        raise LipreadError(
            f"{name!r} is not a Whisper model: use one such as openai/whisper-small."
        )
    return recognizer


def load_aligner(name: str, device: torch.device) -> tuple[Any, Any]:
    """Load a character-level CTC speech model for forced alignment.

    Args:
        name: A Hugging Face model name or a local directory.
        device: The device to run on.

    Returns:
        The model and its `transformers.Wav2Vec2Processor`.

    Raises:
        LipreadError: If loading fails.
    """
    from transformers import AutoModelForCTC, Wav2Vec2Processor

    with suppress_transformers_warnings(), _report_load_errors(name):
        model = AutoModelForCTC.from_pretrained(name).to(device)
        processor = Wav2Vec2Processor.from_pretrained(name)
    return model, processor


def load_imagenet_weights(name: str) -> dict[str, Tensor]:
    """Load the weights of a timm ResNet-18.

    Args:
        name: A Hugging Face model name, or a local directory that contains `model.safetensors`.

    Returns:
        A state dict with the keys of this package's ResNet, without the classifier.

    Raises:
        LipreadError: If loading fails.
    """
    from huggingface_hub import hf_hub_download

    with _report_load_errors(name):
        path = Path(name) / "model.safetensors"
        timm_state_dict = load_file(path if path.exists() else hf_hub_download(name, path.name))
    state_dict = {
        _convert_timm_key(key): tensor
        for key, tensor in timm_state_dict.items()
        if not key.startswith("fc.")
    }
    if "stem.conv.weight" in state_dict:  # This stem is a 3D convolution over one frame.
        state_dict["stem.conv.weight"] = state_dict["stem.conv.weight"].unsqueeze(2)
    return state_dict


def _convert_timm_key(key: str) -> str:
    key = re.sub(r"^layer(\d)", lambda match: f"stages.{int(match[1]) - 1}", key)
    key = re.sub(r"^conv1", "stem.conv", key)
    return re.sub(r"^bn1", "stem.norm", key)
