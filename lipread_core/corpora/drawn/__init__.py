"""The drawn corpus: seeded talking faces that need no download. No headline figure comes from it.

A clip's id, such as `ro/d03/w07`, is its language, speaker and take, and determines every pixel.
"""

import math
import zlib
from collections.abc import Iterator

import cv2
import numpy as np

from lipread_core.corpora.drawn.face import CENTRE_X, HEIGHT, MOUTH_Y, WIDTH, generate_speaker
from lipread_core.corpora.drawn.lips import render_talking_face
from lipread_core.corpora.drawn.speech import compute_mouth_shapes, omit_visemes, sample_durations
from lipread_core.data.manifest import Clip, format_timed_words
from lipread_core.text.visemes import spell_visemes
from lipread_core.utils.errors import LipreadError
from lipread_core.video.geometry import transform_points
from lipread_core.video.sources import FPS, ArrayFrame, Frame, VideoSource

WORDS = {
    "ro": "aceasta bucuresti cincizeci distractor douazeci dumneavoastra inainte inceput "
    "informatii inseamna intr-un lucrurile milioane momentul niciodata probabil problema "
    "referendum romana romania scoala",
    "en": "about back bat before chosen family fan little mat morning number pack pat people "
    "should system thousand van weather window yellow",
    "de": "aber bein bundes danke fallen frage genau kollege land mein menschen minister "
    "politik pein schule sprechen thema wasser wichtig woche zukunft",
}
DEFAULT_LANGUAGE = "ro"
SPEAKER_SPLITS = ["train"] * 10 + ["val"] * 2 + ["test"] * 4
VERSION = 1  # Part of a clip's path, so that tracks of an older renderer are not reused.
WORD_FRAMES = 29
WORDS_PER_SENTENCE = 3


def read_drawn(language: str = "") -> Iterator[Clip]:
    """List the drawn clips. Each speaker says every word once alone, and once in a sentence.

    Args:
        language: A key of `WORDS`, or "" for `DEFAULT_LANGUAGE`.

    Yields:
        The clips. Their splits share no speaker.
    """
    language = language or DEFAULT_LANGUAGE
    if language not in WORDS:
        raise LipreadError(f"The drawn corpus has no {language!r}: use {', '.join(WORDS)}.")
    word_count = len(WORDS[language].split())
    takes = [f"w{index:02}" for index in range(word_count)]
    takes += [f"s{index}" for index in range(word_count // WORDS_PER_SENTENCE)]
    for speaker_index, split in enumerate(SPEAKER_SPLITS):
        speaker_name = f"d{speaker_index:02}"
        for take in takes:
            clip_id = f"{language}/{speaker_name}/{take}"
            path = f"drawn-{VERSION}/{clip_id}"
            text, word_times = format_timed_words(DrawnVideo(clip_id).words)
            yield Clip(clip_id, path, text, language, speaker_name, split, 0, 0, word_times)


def open_clip(clip: Clip) -> "DrawnVideo":
    """Render the video of `clip`, a row from `read_drawn`."""
    return DrawnVideo(clip.id).render()


class DrawnVideo(VideoSource):
    """A `VideoSource` that is rendered instead of decoded, and has known landmarks.

    Args:
        name: A clip id from `read_drawn`.

    Attributes:
        words: (word, start, end), in seconds.
        faces: uint8 (T, HEIGHT, WIDTH, 3), after `render`.
        landmarks: (T, 6, 2), after `render`.
    """

    def __init__(self, name: str) -> None:
        language, speaker_name, take = name.split("/")
        self.name = name
        self.warnings: list[str] = []
        self.landmarks: np.ndarray | None = None
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        speaker_seed = zlib.crc32(f"{language}/{speaker_name}".encode())
        self.speaker = generate_speaker(speaker_seed)

        vocabulary = WORDS[language].split()
        take_index = int(take[1:])
        is_single_word = take.startswith("w")
        if is_single_word:
            words = [vocabulary[take_index]]
        else:
            shuffled_words = np.random.default_rng(speaker_seed).permutation(vocabulary).tolist()
            first_index = take_index * WORDS_PER_SENTENCE
            words = shuffled_words[first_index : first_index + WORDS_PER_SENTENCE]

        pause = ["rest"] * 4
        self.visemes = list(pause)
        word_boundaries = [len(self.visemes)]  # Indices into `self.visemes`.
        for word in words:
            word_visemes = spell_visemes(word, language)
            self.visemes += omit_visemes(word_visemes, self.speaker.clarity, self.rng)
            word_boundaries.append(len(self.visemes))
        self.visemes += pause
        durations = sample_durations(self.visemes, self.speaker.duration_scale, self.rng)
        self.boundaries = np.cumsum([0, *durations])  # In frames.
        if is_single_word:  # Centre the word in a clip of fixed length.
            self.boundaries += WORD_FRAMES / 2 - self.boundaries[word_boundaries].mean()
            self.frame_count = WORD_FRAMES
        else:
            self.frame_count = math.ceil(self.boundaries[-1])
        times = self.boundaries[word_boundaries] / FPS
        self.words = list(zip(words, times[:-1], times[1:], strict=True))

    def render(self) -> "DrawnVideo":
        """Compute `faces` and `landmarks`, and return this video."""
        rng = self.rng
        shapes = compute_mouth_shapes(
            self.visemes, self.boundaries, self.frame_count, self.speaker.clarity, rng
        )
        faces, landmarks = render_talking_face(self.speaker, shapes)
        # Slow sinusoidal head motion (T, 3): the angle in degrees, then x and y in pixels.
        frame_indices = np.arange(self.frame_count)[:, None]
        phase = frame_indices / rng.uniform(6, 14, 3) + rng.uniform(0, 7, 3)
        head_motion = rng.normal(0, [2.5, 2, 2]) + np.sin(phase) * [1.5, 2, 1.5]
        scale = rng.uniform(0.92, 1.02)
        brightness = rng.uniform(0.85, 1.05)
        # Each frame's sensor noise is a shifted window of one array.
        noise_shape = (HEIGHT + self.frame_count, WIDTH, 1)
        noise = rng.integers(0, 4, noise_shape, np.uint8).repeat(3, axis=2)
        for index, (angle, *shift) in enumerate(head_motion):
            pose = cv2.getRotationMatrix2D((CENTRE_X, MOUTH_Y), angle, scale)
            pose[:, 2] += shift
            face = cv2.warpAffine(
                faces[index], pose, (WIDTH, HEIGHT), None, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE
            )
            faces[index] = cv2.addWeighted(face, brightness, noise[index : index + HEIGHT], 1, 0)
            landmarks[index] = transform_points(pose, landmarks[index])
        self.frames = faces
        # Simulate tracking error, so that a model cannot rely on exact landmarks.
        self.landmarks = landmarks + rng.normal(0, 0.8, (1, 6, 2))
        return self

    def iter_lazy_frames(self) -> Iterator[Frame]:
        return map(ArrayFrame, self.frames)
