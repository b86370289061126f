"""Decide which face is speaking, from the motion of its lips and from the audio."""

from collections.abc import Iterable

import cv2
import numpy as np

from lipread_core.video.audio import SAMPLE_RATE
from lipread_core.video.sources import FPS

SAMPLES_PER_FRAME = SAMPLE_RATE // FPS
# The second and third formants, whose energy rises as the mouth opens.
FORMANT_BAND_HZ = (1000, 3500)
MIN_AUDIO_LEVEL = 0.01  # A band amplitude below this is silence, about -70 dB of full scale.
# How many frames the audio may follow the lips by. Broadcasts are rarely exact.
AUDIO_LAGS = range(-1, 4)
TREND_SIGMA_FRAMES = 3  # Removing slower changes leaves the rhythm of the syllables.

# In eye distances per frame. Speech averages 0.005 to 0.03, and a mouth at rest about 0.002.
MIN_SPEAKING_SPEED = 0.003
SPEED_WINDOW_FRAMES = 9
# A mouth that moves less than this fraction of another is listening. Audio can tell more.
MIN_RELATIVE_SPEED = 0.4
MIN_RELATIVE_SPEED_WITH_AUDIO = 0.15


def compute_lip_speed(lip_velocities: np.ndarray) -> np.ndarray:
    """Compute how fast a mouth moves against its head.

    Args:
        lip_velocities: As in `HeadTrack`, of shape (T, 5).

    Returns:
        The root mean square (T,) over the points and neighbouring frames, in eye distances.
    """
    power = (np.abs(lip_velocities) ** 2).mean(axis=1)
    return np.sqrt(cv2.blur(power[None], (SPEED_WINDOW_FRAMES, 1))[0].clip(0))


def compute_audio_envelope(chunks: Iterable[np.ndarray], frame_count: int) -> np.ndarray:
    """Compute the amplitude of the formant band at each video frame.

    Args:
        chunks: Mono audio at `SAMPLE_RATE`, from the time of the first frame.
        frame_count: The number of video frames.

    Returns:
        An array of shape (frame_count,), which is 0 where there is no audio.
    """
    frequencies = np.fft.rfftfreq(SAMPLES_PER_FRAME, 1 / SAMPLE_RATE)
    is_in_band = (FORMANT_BAND_HZ[0] <= frequencies) & (frequencies < FORMANT_BAND_HZ[1])
    window = np.hanning(SAMPLES_PER_FRAME)
    envelope: list[float] = []
    samples = np.zeros(SAMPLES_PER_FRAME // 2, np.float32)  # This centres a window on each frame.
    for chunk in chunks:
        samples = np.concatenate([samples, chunk])
        sample_count = len(samples) - len(samples) % SAMPLES_PER_FRAME
        spectra = np.fft.rfft(samples[:sample_count].reshape(-1, SAMPLES_PER_FRAME) * window)
        envelope.extend(np.linalg.norm(spectra[:, is_in_band], axis=1))
        samples = samples[sample_count:]
        if len(envelope) >= frame_count:
            break
    return np.pad(envelope[:frame_count], (0, max(0, frame_count - len(envelope))))


def compute_synchrony(lip_velocities: np.ndarray, envelope: np.ndarray) -> float:
    """Correlate the opening of a mouth with the loudness of the audio.

    Args:
        lip_velocities: As in `HeadTrack`, of shape (T, 5).
        envelope: From `compute_audio_envelope`, of shape (T,).

    Returns:
        The highest correlation at any of `AUDIO_LAGS`, from -1 to 1.
    """
    _, _, upper_lip, lower_lip, chin = lip_velocities.imag.T
    opening = _remove_trend(np.cumsum(lower_lip + chin - upper_lip))
    # The floor keeps the noise in pauses from dominating the logarithm.
    floor = 0.2 * np.quantile(envelope, 0.9) + 1e-6
    loudness = _remove_trend(np.log(envelope + floor))
    correlations = []
    for lag in AUDIO_LAGS:
        overlap = max(0, len(opening) - abs(lag))
        x = opening[max(0, -lag) :][:overlap]
        y = loudness[max(0, lag) :][:overlap]
        correlations.append(x @ y / (np.linalg.norm(x) * np.linalg.norm(y) + 1e-12))
    return float(max(correlations))


def _remove_trend(signal: np.ndarray) -> np.ndarray:  # (T,) -> (T,)
    signal = signal.astype(np.float64)
    kernel_size = (8 * TREND_SIGMA_FRAMES + 1, 1)
    return signal - cv2.GaussianBlur(signal[None], kernel_size, TREND_SIGMA_FRAMES)[0]


def select_speaker(lip_velocities: list[np.ndarray], envelope: np.ndarray) -> int:
    """Choose the speaking face of a shot.

    Args:
        lip_velocities: An array (T, 5) for each face, the largest face first. It is 0 where the
            face is not visible.
        envelope: The shot's audio, from `compute_audio_envelope`, of shape (T,).

    Returns:
        The index of the face that moves in time with the audio. Without audio, that of the
        largest face that moves. If none moves, 0.
    """
    has_audio = envelope.max() > MIN_AUDIO_LEVEL
    speeds = np.array([compute_lip_speed(velocities) for velocities in lip_velocities])  # (F, T)
    # Only motion beyond the tracker's noise counts, and only while there is something to hear.
    speeds = speeds * (speeds > MIN_SPEAKING_SPEED)
    activities = np.average(speeds, axis=1, weights=envelope if has_audio else None)
    min_fraction = MIN_RELATIVE_SPEED_WITH_AUDIO if has_audio else MIN_RELATIVE_SPEED
    moving_indices = np.flatnonzero(activities >= min_fraction * activities.max()).tolist()
    if not (has_audio and activities.any()):
        return moving_indices[0]
    return max(moving_indices, key=lambda index: compute_synchrony(lip_velocities[index], envelope))
