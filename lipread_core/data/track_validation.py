"""Check that a clip's track shows its words being spoken, and count what extraction repaired."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from lipread_core.data.journal import TrackRecord, TrackSummary
from lipread_core.data.manifest import Clip, DropCode, DroppedClip, parse_word_times
from lipread_core.video.decoding import is_read_warning
from lipread_core.video.mouth_tracks import is_face_visible
from lipread_core.video.sources import FPS
from lipread_core.video.speaker_selection import MIN_SPEAKING_SPEED

# The fraction of the frames in which the mouth must move. A clip without word times has pauses.
MIN_MOVING_FRACTION_OF_WORDS = 0.5
MIN_MOVING_FRACTION_OF_CLIP = 0.2
# An encoder's keyframes can change a still picture, so a frozen clip may have this many changes.
MAX_CHANGING_FRACTION_OF_FROZEN_CLIP = 0.03


def validate_track(clip: Clip, record: TrackRecord, summary: TrackSummary) -> DroppedClip | None:
    """Check one extracted clip.

    Args:
        clip: The clip.
        record: The result of its extraction.
        summary: The summary of its track.

    Returns:
        The reason to drop the clip, or None if it is usable.
    """
    if summary.is_blank:
        return DroppedClip(clip.id, "Every frame is blank: no mouth is visible.", DropCode.BLANK)
    face_detected = np.frombuffer(record.face_detected, bool)
    return _check_face(clip, face_detected) or _check_motion(clip, record, summary)


def _check_face(clip: Clip, face_detected: np.ndarray) -> DroppedClip | None:
    duration_seconds = len(face_detected) / FPS
    spans = parse_word_times(clip.word_times)
    if not spans:
        if is_face_visible(face_detected, 0, duration_seconds):
            return None
        return DroppedClip(clip.id, "No face was found in most of its frames.", DropCode.NO_FACE)
    for word, (start, end) in zip(clip.text.split(), spans, strict=True):
        if (start + end) / 2 > duration_seconds:
            reason = (
                f"{word!r} is at {start:.2f} s, but the video ends at {duration_seconds:.2f} s."
            )
            return DroppedClip(clip.id, reason, DropCode.WORD_PAST_END)
        if not is_face_visible(face_detected, start, end):
            reason = f"No face was found while {word!r} is said ({start:.2f}–{end:.2f} s)."
            return DroppedClip(clip.id, reason, DropCode.NO_FACE)
    return None


def _check_motion(clip: Clip, record: TrackRecord, summary: TrackSummary) -> DroppedClip | None:
    is_frozen = np.frombuffer(summary.is_frozen, bool)
    is_word = np.zeros(len(is_frozen), bool)
    for start, end in parse_word_times(clip.word_times):
        is_word[round(start * FPS) : round(end * FPS)] = True

    is_all_frozen = 1 - is_frozen.mean() <= MAX_CHANGING_FRACTION_OF_FROZEN_CLIP
    if is_all_frozen or (is_word.any() and is_frozen[is_word].mean() > 0.5):
        reason = "The picture is frozen: the frames do not change while the words are said."
        return DroppedClip(clip.id, reason, DropCode.FROZEN)

    if clip.labelled_from_audio and record.lip_speed:
        is_moving = np.frombuffer(record.lip_speed, np.float32) > MIN_SPEAKING_SPEED
        if is_word.any():
            is_speaking = is_moving[is_word].mean() >= MIN_MOVING_FRACTION_OF_WORDS
        else:
            is_speaking = is_moving.mean() >= MIN_MOVING_FRACTION_OF_CLIP
        if not is_speaking:
            subject = (
                f"The face that `face={clip.face}` chooses" if clip.face else "No visible face"
            )
            verb = "is not" if clip.face else "is"
            reason = f"{subject} {verb} speaking: the words may be a voice-over."
            return DroppedClip(clip.id, reason, DropCode.NOT_SPEAKING)
    return None


def count_repairs(records: Iterable[TrackRecord]) -> dict[str, int]:
    """Count the usable clips in which extraction had a fault to work around.

    Args:
        records: The record of each usable clip.

    Returns:
        The number of clips, by a phrase that describes the fault and its repair.
    """
    counts: Counter[str] = Counter()
    for record in records:
        face_detected = np.frombuffer(record.face_detected, bool)
        has_gap_after_start = not face_detected[face_detected.argmax() :].all()
        faults = {
            "a start without a face, such as grey frames (filled from the first face)": (
                not face_detected[0]
            ),
            "later frames without a face (filled from the last face)": has_gap_after_start,
            "a cut (the face was found again)": record.shot_count > 1,
            "several faces (one was chosen in each shot)": record.face_count > 1,
            "damaged or missing frames (the readable ones were used)": (
                is_read_warning(record.warning)
            ),
        }
        counts.update(fault for fault, is_present in faults.items() if is_present)
    return dict(counts)
