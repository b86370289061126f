"""Perturb a clip, to measure what the prediction depends on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from pydantic import Field, ValidationError

from lipread_core.data.augmentation import preprocess_frames
from lipread_core.data.examples import Word
from lipread_core.data.preprocessing import View
from lipread_core.inference.samples import Sample
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.settings import Fraction, Settings


class Perturbation(Settings):
    """Edits to a clip. Each default is the neutral value, which changes nothing.

    Attributes:
        hide_frames: The (first, stop) range of the model's input frames to replace with the clip's
            mean frame.
        hide_region: The (left, right, top, bottom) box, as fractions of the crop, to fill with the
            clip's mean colour.
        flip: Mirror the frames horizontally.
        rotate: The anticlockwise rotation, in degrees.
        blur: The σ of a Gaussian blur, in the track's pixels.
        brightness: The factor on the pixel values.
        speed: The factor on the playback speed. Frames are dropped or repeated.
    """

    hide_frames: tuple[int, int] | None = None
    hide_region: tuple[Fraction, Fraction, Fraction, Fraction] | None = None
    flip: bool = False
    rotate: float = Field(0, ge=-180, le=180)
    blur: float = Field(0, ge=0, le=20)
    brightness: float = Field(1, ge=0, le=4)
    speed: float = Field(1, ge=0.25, le=4)

    def apply(self, sample: Sample, view: View) -> Sample:
        """Edit a sample.

        Args:
            sample: The clip to edit.
            view: The model's view.

        Returns:
            The edited sample, or `sample` itself if every parameter has its neutral value.

        Raises:
            LipreadError: If a parameter with another value leaves the model's input unchanged.
        """
        edits = self.model_dump(exclude_defaults=True)
        if not edits:
            return sample
        self._validate_ranges(len(sample.get_input_indices(view)))
        edited = self._edit_sample(sample, view)
        edited_input = _compute_model_input(edited, view)
        # Leave out each parameter in turn, so that an effective one cannot conceal a no-op.
        for name, value in edits.items():
            other_edits = {key: edits[key] for key in edits if key != name}
            ablated = Perturbation(**other_edits)._edit_sample(sample, view)
            if torch.equal(edited_input, _compute_model_input(ablated, view)):
                other_names = ", ".join(f"`{key}`" for key in other_edits)
                context = f" when combined with {other_names}" if other_edits else ""
                raise LipreadError(
                    f"`{name}={value}` does not change the model's input{context}: "
                    f"{_describe_remedy(name, view)}."
                )
        return edited

    def _validate_ranges(self, frame_count: int) -> None:
        if self.hide_frames is not None:
            first, stop = self.hide_frames
            if not 0 <= first < stop <= frame_count:
                raise LipreadError(
                    f"`hide_frames={self.hide_frames}` is not a range of the model's {frame_count} "
                    f"input frames: give (first, stop) with 0 ≤ first < stop ≤ {frame_count}."
                )
        if self.hide_region is not None:
            left, right, top, bottom = self.hide_region
            if left >= right or top >= bottom:
                raise LipreadError(
                    f"`hide_region={self.hide_region}` is empty or reversed: give "
                    "(left, right, top, bottom) with left < right and top < bottom."
                )

    def _edit_sample(self, sample: Sample, view: View) -> Sample:
        track = self._occlude_track(sample, view)
        frame_indices = self._resample_indices(len(track))
        transform = self._compute_transform(track.shape[1])
        frames = [self._edit_frame(track[index], transform) for index in frame_indices]
        word = sample.word
        if word is not None:
            word = Word(word.text, word.start / self.speed, word.end / self.speed)
        # `sample` may be the result of an earlier edit, so both mappings are composed.
        unedited_indices = frame_indices
        if sample.unedited_indices is not None:
            unedited_indices = sample.unedited_indices[frame_indices]
        return replace(
            sample,
            track=np.stack(frames),
            word=word,
            unedited_indices=unedited_indices,
            edit_transform=transform @ sample.edit_transform,
        )

    def _occlude_track(self, sample: Sample, view: View) -> np.ndarray:
        """Return a copy of the track with `hide_frames` and `hide_region` applied."""
        track = sample.track.copy()
        input_indices = sample.get_input_indices(view)
        mean_frame = track[input_indices].mean(axis=0)
        if self.hide_frames is not None:
            track[input_indices[slice(*self.hide_frames)]] = mean_frame
        if self.hide_region is not None:
            size = track.shape[1]
            left, right, top, bottom = (round(fraction * size) for fraction in self.hide_region)
            track[:, top:bottom, left:right] = mean_frame.mean(axis=(0, 1))
        return track

    def _resample_indices(self, frame_count: int) -> np.ndarray:
        """Return the nearest of `frame_count` input frames for each output frame at `speed`."""
        output_count = max(1, round(frame_count / self.speed))
        frame_centres = (np.arange(output_count) + 0.5) * self.speed
        return frame_centres.astype(int).clip(max=frame_count - 1)

    def _compute_transform(self, size: int) -> np.ndarray:  # (3, 3)
        """Return the flip followed by the rotation, for frames of `size` by `size` pixels."""
        centre = (size - 1) / 2
        rotation = cv2.getRotationMatrix2D((centre, centre), self.rotate, scale=1)
        transform = np.vstack([rotation, [0, 0, 1]])
        if self.flip:
            transform = transform @ [[-1, 0, size - 1], [0, 1, 0], [0, 0, 1]]
        return transform

    def _edit_frame(self, frame: np.ndarray, transform: np.ndarray) -> np.ndarray:
        """Apply `transform`, `blur` and `brightness` to a square frame."""
        size = len(frame)
        frame = cv2.warpAffine(frame, transform[:2], (size, size), borderMode=cv2.BORDER_REPLICATE)
        if self.blur:
            frame = cv2.GaussianBlur(frame, (0, 0), self.blur)
        return cv2.convertScaleAbs(frame, alpha=self.brightness)


def parse_perturbation(edits: Mapping[str, Any]) -> Perturbation:
    """Validate the keyword arguments of `Run.what_if`.

    Args:
        edits: Values for the attributes of `Perturbation`, by name.

    Returns:
        The perturbation.

    Raises:
        LipreadError: If a name is unknown or a value is invalid.
    """
    try:
        return Perturbation(**edits)
    except ValidationError as error:
        detail = error.errors()[0]
        name = str(detail["loc"][0])
        raise LipreadError(f"`{name}={edits[name]!r}` is not valid: {detail['msg']}.") from None


def _compute_model_input(sample: Sample, view: View) -> torch.Tensor:  # (1, T, C, H, W)
    return preprocess_frames(sample.build_batch(view).frames, view)


def _describe_remedy(name: str, view: View) -> str:
    """Return the remedy for a parameter `name` whose value has no effect."""
    if name != "hide_region":
        return "give another value, or omit it"
    top, left = view.crop_origin
    height, width = view.size
    bounds = np.array([left, left + width, top, top + height]) / view.scaled
    return f"give a larger box inside the model's view, {tuple(bounds.round(2).tolist())}"
