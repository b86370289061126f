"""Collate examples into the tensors that a model reads."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from lipread_core.data.augmentation import AugmentConfig, preprocess_frames
from lipread_core.data.examples import Example, Word
from lipread_core.data.preprocessing import View

# Maps (row, start_frame, stop_frame) to frames (T, S, S) or (T, S, S, 3) at the model's scale.
FrameReader = Callable[[int, int, int], np.ndarray]
Item = TypeVar("Item")
Result = TypeVar("Result")

LENGTH_MULTIPLE_FRAMES = 8  # Limits the number of shapes. Convolutions set up anew for each one.
BUCKETING_NOISE_FRAMES = 8  # Varies which examples of similar length share a batch.


@dataclass(frozen=True)
class Batch:
    """B clips that hold N sequences: one for each word's window, or one for each whole clip.

    N exceeds B only if the windows of neighbouring words share frames.

    Attributes:
        frames: (B, T, C, H, W). uint8 before `preprocess`, and float32 in [0, 1] after it.
        texts: The reference text of each of the N sequences.
        timed_words: The words in each sequence, timed from its first frame.
        boundaries: The mask (N, window) of each target word's frames, or zeros if it is unknown.
            For whole clips, zeros (B, T).
        window_indices: The indices (N, window) of each window in the B × T flattened frames, or
            None if no frames are shared.
        lengths: The unpadded lengths (B,) on the CPU, or None if there is no padding.
        has_windows: Whether each sequence is a window around a word.
    """

    frames: Tensor
    texts: list[str]
    timed_words: list[list[Word]]
    boundaries: Tensor
    window_indices: Tensor | None = None
    lengths: Tensor | None = None
    has_windows: bool = False

    def get_lengths(self, x: Tensor) -> list[int]:
        """Return the unpadded length of each sequence of `x` (N, T, ...), this batch's features."""
        return [x.shape[1]] * len(x) if self.lengths is None else self.lengths.tolist()

    def preprocess(
        self, view: View, device: torch.device, augment: AugmentConfig | None = None
    ) -> "Batch":
        """Move the batch to a device, and apply `preprocess_frames`.

        Args:
            view: The model's view.
            device: The model's device.
            augment: The augmentations, or None for a plain centre crop.

        Returns:
            A new batch. Its `lengths` stay on the CPU.
        """
        return replace(
            self,
            frames=preprocess_frames(self.frames.to(device), view, augment),
            boundaries=self.boundaries.to(device),
            window_indices=None if self.window_indices is None else self.window_indices.to(device),
        )


def collate_examples(
    examples: list[Example],
    read_frames: FrameReader,
    view: View,
    augment: AugmentConfig | None = None,
    seed: Iterable[int] = (0,),
) -> Batch:
    """Read and stack the examples' frames. Beyond either end of a clip, its edge frame is repeated.

    Args:
        examples: Either all of them have targets, or none has.
        read_frames: Reads a range of frames of a manifest row, such as a `TrackCache`.
        view: The model's view.
        augment: Its `speed`, `jitter` and `hide_boundaries` are applied here.
        seed: The seed of those augmentations.

    Returns:
        A batch on the CPU, not yet preprocessed.
    """
    augment = augment or AugmentConfig()
    rng = np.random.default_rng(list(seed))
    if examples[0].targets:
        return _collate_windows(examples, read_frames, view, augment, rng)
    return _collate_whole_clips(examples, read_frames, augment, rng)


def _resample_frames(
    read_frames: FrameReader, example: Example, start_frame: int, frame_count: int, speed: float
) -> np.ndarray:
    """Read `frame_count` frames from `start_frame` on, both counted at the playback `speed`."""
    midpoints = start_frame + np.arange(frame_count) + 0.5
    indices = (midpoints * speed).astype(int).clip(0, example.frame_count - 1)
    indices += example.first_frame
    frames = read_frames(example.row, indices[0], indices[-1] + 1)
    return frames[indices - indices[0]]


def _collate_whole_clips(
    examples: list[Example],
    read_frames: FrameReader,
    augment: AugmentConfig,
    rng: np.random.Generator,
) -> Batch:
    max_frames = max(example.frame_count for example in examples)
    padded_length = max_frames
    if augment.speed:  # The whole batch has one speed, so that it needs no further padding.
        target_length = max_frames / np.exp(rng.uniform(-augment.speed, augment.speed))
        multiple_count = max(1, round(target_length / LENGTH_MULTIPLE_FRAMES))
        padded_length = multiple_count * LENGTH_MULTIPLE_FRAMES
    speed = max_frames / padded_length

    clips, timed_words = [], []
    for example in examples:
        clips.append(_resample_frames(read_frames, example, 0, padded_length, speed))
        timed_words.append([word.change_speed(speed) for word in example.timed_words])
    lengths = torch.tensor([max(1, round(example.frame_count / speed)) for example in examples])
    return Batch(
        frames=stack_clips(clips),
        texts=[example.text for example in examples],
        timed_words=timed_words,
        boundaries=torch.zeros(len(examples), padded_length),
        lengths=lengths if lengths.min() < padded_length else None,
    )


def _collate_windows(
    examples: list[Example],
    read_frames: FrameReader,
    view: View,
    augment: AugmentConfig,
    rng: np.random.Generator,
) -> Batch:
    speeds = np.exp(rng.uniform(-augment.speed, augment.speed, len(examples)))
    targets, window_starts = [], []  # Each holds a list per example.
    for example, speed in zip(examples, speeds, strict=True):
        words = [word.change_speed(speed) for word in example.targets]
        jittered_words = [word.shift(rng.uniform(-1, 1) * augment.jitter) for word in words]
        targets.append(words)
        window_starts.append([word.get_window_start(view.window) for word in jittered_words])

    shares_frames = any(len(example.targets) > 1 for example in examples)
    clip_length = view.window + max(max(starts) - min(starts) for starts in window_starts)
    if shares_frames:
        clip_length = math.ceil(clip_length / LENGTH_MULTIPLE_FRAMES) * LENGTH_MULTIPLE_FRAMES

    clips, texts, timed_words, masks, window_indices = [], [], [], [], []
    for clip_index, example in enumerate(examples):
        speed, starts = speeds[clip_index], window_starts[clip_index]
        # Centre the clip on its windows.
        clip_start = (min(starts) + max(starts) + view.window - clip_length + 1) // 2
        clips.append(_resample_frames(read_frames, example, clip_start, clip_length, speed))
        clip_words = [word.change_speed(speed) for word in example.timed_words]
        for target, window_start in zip(targets[clip_index], starts, strict=True):
            texts.append(target.text)
            timed_words.append([word.shift(-window_start) for word in clip_words])
            has_boundaries = target.end > target.start and rng.random() >= augment.hide_boundaries
            if has_boundaries:
                masks.append(view.build_boundary_mask(target.shift(-window_start)))
            else:
                masks.append(np.zeros(view.window))
            flat_start = clip_index * clip_length + window_start - clip_start
            window_indices.append(flat_start + np.arange(view.window))
    return Batch(
        frames=stack_clips(clips),
        texts=texts,
        timed_words=timed_words,
        boundaries=torch.from_numpy(np.array(masks, np.float32)),
        window_indices=torch.from_numpy(np.array(window_indices)) if shares_frames else None,
        has_windows=True,
    )


def stack_clips(clips: list[np.ndarray]) -> Tensor:
    """Stack clips of equal length, with the channels first.

    Args:
        clips: B arrays (T, H, W) or (T, H, W, C).

    Returns:
        Frames (B, T, C, H, W).
    """
    frames = torch.from_numpy(np.stack(clips))
    return frames[:, :, None] if frames.dim() == 4 else frames.permute(0, 1, 4, 2, 3)


def build_track_batch(track: np.ndarray, word: Word | None, view: View) -> Batch:
    """Build a batch of one sequence from a track that is in memory.

    Args:
        track: Frames (T, S, S) or (T, S, S, 3), at any scale.
        word: The word whose window to read, or None to read the whole track.
        view: The model's view.

    Returns:
        A batch on the CPU, not yet preprocessed.
    """

    def read_frames(row: int, start_frame: int, stop_frame: int) -> np.ndarray:
        return view.scale_frames(track[start_frame:stop_frame])

    example = Example(row=0, frame_count=len(track), targets=(word,) if word else ())
    return collate_examples([example], read_frames, view)


def build_epoch_batches(
    examples: list[Example], batch_size: int, seed: Iterable[int]
) -> list[list[int]]:
    """Divide an epoch into shuffled batches. Grouping similar lengths keeps the padding small.

    Args:
        examples: The epoch's examples.
        batch_size: The maximum size of a batch. The sizes differ by at most one.
        seed: The seed of the grouping and the order.

    Returns:
        The indices into `examples` of each batch.
    """
    rng = np.random.default_rng(list(seed))
    spans = np.array([example.span_frames for example in examples])
    order = np.argsort(spans + rng.uniform(0, BUCKETING_NOISE_FRAMES, len(spans)))
    batches = np.array_split(order, math.ceil(len(order) / batch_size))
    return [batches[index].tolist() for index in rng.permutation(len(batches))]


def prefetch_map(
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Like `map`, but compute the next few results in the background.

    It uses threads, because video decoders release the GIL and hang after a fork.

    Args:
        function: The function to apply.
        items: Its arguments.
        thread_count: The number of threads. With 0, nothing is prefetched.

    Yields:
        The results, in the order of `items`.
    """
    if not thread_count:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        futures: deque[Future[Result]] = deque()
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) > thread_count + 1:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
