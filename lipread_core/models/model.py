"""The whole network: a frontend, any number of backends, and a head."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated, Self

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from lipread_core.data.batches import Batch
from lipread_core.data.examples import Word
from lipread_core.data.preprocessing import View
from lipread_core.models.auxiliary import FrameHeadLoss
from lipread_core.models.backends.recurrent import RecurrentConfig
from lipread_core.models.backends.tcn import DCTCNConfig, MSTCNConfig
from lipread_core.models.backends.transformer import EncoderConfig
from lipread_core.models.fast_paths import build_inference_copy
from lipread_core.models.frontends.conv3d import Conv3dConfig
from lipread_core.models.frontends.resnet import ResNetConfig
from lipread_core.models.frontends.speaking_net import SpeakingNetConfig
from lipread_core.models.heads.base import Head
from lipread_core.models.heads.frames import FramesHeadConfig
from lipread_core.models.heads.text import TextHeadConfig
from lipread_core.models.heads.word import WordHeadConfig
from lipread_core.models.layers import average_over_time, compute_running_mean
from lipread_core.models.ood_detector import OODDetector
from lipread_core.text.vocabulary import Vocabulary
from lipread_core.utils.device import DeviceConfig
from lipread_core.utils.settings import Settings

_KIND = Field(discriminator="kind")
FrontendConfig = Annotated[ResNetConfig | Conv3dConfig | SpeakingNetConfig, _KIND]
BackendConfig = Annotated[RecurrentConfig | MSTCNConfig | DCTCNConfig | EncoderConfig, _KIND]
HeadConfig = Annotated[WordHeadConfig | FramesHeadConfig | TextHeadConfig, _KIND]

MAX_COMPACT_PARAMETERS = 5_000_000


class ModelConfig(Settings):
    """A model's architecture and input. docs/settings.md lists the keys.

    Attributes:
        view: The part of a track that the model sees, and its normalization.
        front: The frontend.
        backs: The backends, in order.
        head: The head.
        boundaries: Give the backends a mask of the target word's frames, as one more feature.
        dropout: The rate in the backends and the head.
        frame_loss: The weight of the auxiliary loss that names the word in every frame.
        task: The name of a registered task. By default, the head decides.
    """

    view: View = View()
    front: FrontendConfig = ResNetConfig()
    backs: tuple[BackendConfig, ...] = (MSTCNConfig(),)
    head: HeadConfig = WordHeadConfig()
    boundaries: bool = False
    dropout: float = Field(0, ge=0, lt=1)
    frame_loss: NonNegativeFloat = 0
    task: str | None = None

    @property
    def task_name(self) -> str:
        """The name of the model's task."""
        return self.task or self.head.task

    @property
    def always_has_boundaries(self) -> bool:
        """Whether training gives the boundaries of every word that has them."""
        return self.boundaries

    @property
    def ngram_order(self) -> int:
        """The order of the head's language model, or 0 if it has none."""
        return getattr(self.head, "ngram", 0)


class Model(nn.Module):
    """A lip reader. `Task.build_model` builds one together with its auxiliary losses.

    Args:
        config: The architecture.
        vocabulary: The words and statistics of the training split.

    Attributes:
        out_features: The size of the features that the head reads.
        aux_losses: `AuxiliaryLoss` modules by name.
        requires_boundaries: Whether the model has never seen an empty boundary mask.
        device_config: Where and how precisely it computes. `move_to` sets it.
        ood_detector: Recognizes input unlike the training clips, once the model is trained.
        training_data_description: What it was trained on, for warnings.
    """

    # Captum hooks into layers and switches cuDNN off, while browser tabs share one process.
    lock = threading.RLock()
    typical_boundaries: Tensor

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config = config
        self.vocabulary = vocabulary
        self.frontend = config.front.build(config.view)
        in_features = self.frontend.out_features + (1 if config.boundaries else 0)
        self.backends = nn.ModuleList()
        for backend_config in config.backs:
            backend = backend_config.build(in_features, config.dropout)
            self.backends.append(backend)
            in_features = backend.out_features
        self.out_features = in_features
        self.head: Head = config.head.build(in_features, config.dropout, vocabulary)
        self.aux_losses = nn.ModuleDict()

        self.requires_boundaries = config.always_has_boundaries and vocabulary.has_word_times
        centre = config.view.window / 2
        half_length = vocabulary.median_word_frames / 2
        mask = config.view.build_boundary_mask(Word("", centre - half_length, centre + half_length))
        self.register_buffer("typical_boundaries", torch.tensor(mask).float(), persistent=False)

        self.device_config = DeviceConfig(torch.device("cpu"), "fp32")
        self.ood_detector: OODDetector | None = None
        self.training_data_description = ""

    @property
    def parameter_count(self) -> int:
        """The number of weights."""
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def is_compact(self) -> bool:
        """Whether the model is small enough to be fast in fp32."""
        return self.parameter_count <= MAX_COMPACT_PARAMETERS

    def get_aux_loss(self, name: str) -> FrameHeadLoss:
        """Return the auxiliary loss `name`, which must have a frame head."""
        aux_loss = self.aux_losses[name]
        assert isinstance(aux_loss, FrameHeadLoss)
        return aux_loss

    def move_to(self, device_config: DeviceConfig) -> Self:
        """Move the model to a device, and set the precision that it computes with."""
        self.device_config = device_config
        vars(self).pop("folded", None)
        return self.to(device_config.device)

    def preprocess(self, batch: Batch) -> Batch:
        """Return a collated `batch` on the model's device, cropped to its view and in [0, 1]."""
        return batch.preprocess(self.config.view, self.device_config.device)

    def encode_frames(self, frames: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Run the frontend.

        Args:
            frames: Pixels (B, T, C, H, W) in [0, 1].
            lengths: The number of frames before the padding (B,), or None if there is none.

        Returns:
            Features (B, T, D).
        """
        return self.frontend(normalize_frames(frames, self.config.view, lengths), lengths)

    def encode_sequence(self, frame_features: Tensor, batch: Batch) -> Tensor:
        """Run the backends on each sequence: a word's window, or a whole clip.

        Args:
            frame_features: The frontend's output (B, T, D).
            batch: Gives the windows, boundaries and lengths.

        Returns:
            Features (N, window or T, out_features).
        """
        x = frame_features
        if batch.window_indices is not None:
            x = x.flatten(0, 1)[batch.window_indices]
        if self.config.boundaries:
            x = torch.cat([x, self._get_boundaries(batch)[..., None].to(x.dtype)], dim=2)
        for backend in self.backends:
            x = backend(x, batch.lengths)
        return x

    def _get_boundaries(self, batch: Batch) -> Tensor:  # (N, T)
        """Return masks of the kind that the model was trained with."""
        if not self.vocabulary.has_word_times:
            return torch.zeros_like(batch.boundaries)
        if self.requires_boundaries and batch.has_windows:
            is_unknown = ~batch.boundaries.any(dim=1, keepdim=True)
            return torch.where(is_unknown, self.typical_boundaries, batch.boundaries)
        return batch.boundaries

    def forward(self, batch: Batch) -> Tensor:
        """Return the head's output for a preprocessed `batch`, such as logits (N, classes)."""
        frame_features = self.encode_frames(batch.frames, batch.lengths)
        return self.head(self.encode_sequence(frame_features, batch))

    def compute_loss(self, frame_features: Tensor, batch: Batch) -> Tensor:
        """Return the head's loss plus the auxiliary losses, a scalar.

        Args:
            frame_features: The frontend's output (B, T, D).
            batch: The batch that it was computed from.
        """
        features = self.encode_sequence(frame_features, batch)
        loss = self.head.compute_loss(features, batch)
        for aux_loss in self.aux_losses.values():
            loss = loss + aux_loss(frame_features, features, batch)
        return loss

    @contextmanager
    def run_inference(self, allow_low_precision: bool = False) -> Iterator["Model"]:
        """Enter inference: no gradients, and the fastest form of the network.

        A compact model is fast anyway, and in fp32 it gives the same answer on every machine.

        Args:
            allow_low_precision: Use reduced precision for a compact model too.

        Yields:
            The network to call: this model, or its folded copy.
        """
        with self.lock, torch.no_grad():
            is_compact = self.is_compact
            network = self if is_compact else self.folded
            with self.device_config.autocast(allow_low_precision or not is_compact):
                yield network

    @cached_property
    def folded(self) -> "Model":
        """A copy with BatchNorm folded. It is built again after `train` or `eval`."""
        view = self.config.view
        reference = next(self.parameters())
        generator = torch.Generator().manual_seed(0)
        frames = torch.rand(1, 3, view.channel_count, *view.size, generator=generator).to(reference)
        batch = Batch(frames, [""], [[]], torch.ones(1, 3).to(reference))

        def encode(network: Model) -> Tensor:
            return network.encode_sequence(network.encode_frames(frames), batch)

        folded = build_inference_copy(self, encode, self.device_config.dtype)
        folded.head = self.head  # Calibration changes the head after this copy is made.
        return folded

    def train(self, mode: bool = True) -> Self:
        """Switch mode as `nn.Module.train` does, and discard the folded copy."""
        vars(self).pop("folded", None)
        return super().train(mode)


def normalize_frames(frames: Tensor, view: View, lengths: Tensor | None) -> Tensor:
    """Subtract a mean and divide by a standard deviation, as `view` specifies.

    Args:
        frames: Pixels (B, T, C, H, W) in [0, 1].
        view: The normalization settings.
        lengths: The number of frames before the padding (B,), or None if there is none.

    Returns:
        The normalized frames (B, T, C, H, W).
    """
    mean: Tensor | float = view.mean
    std: Tensor | float = view.std
    if view.standardise:
        mean_frame = average_over_time(frames, lengths)
        variance, mean = torch.var_mean(mean_frame, dim=(3, 4), keepdim=True)
        std = (variance + 1e-4).sqrt()
    if view.remove_still:
        # Subtract the running mean frame to remove static appearance. It spans one window, so
        # that a word looks the same alone and inside a longer clip.
        running_mean = compute_running_mean(frames, view.window, lengths)
        mean = view.remove_still * running_mean + (1 - view.remove_still) * mean
    return (frames - mean) / std
