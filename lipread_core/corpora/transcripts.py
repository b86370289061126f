"""Parse the transcript files of a video: TextGrid, Whisper JSON, SRT, WebVTT and `.align`."""

import html
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from lipread_core.corpora.align_files import PAUSE_LABELS, read_align_words
from lipread_core.corpora.files import read_text
from lipread_core.corpora.segmentation import TimedText, segment_recording
from lipread_core.data.manifest import Clip
from lipread_core.text.normalization import normalize_text
from lipread_core.utils.errors import LipreadError

# Annotations such as [Music], (laughs) and <unk>.
NON_SPEECH_PATTERN = re.compile(r"\[[^]]*\]|\([^)]*\)|<[^>]*>|[♪♫]|>>")
SPEAKER_TAG_PATTERN = re.compile(r"^\W*[A-Z][A-Z .]+:\s(?=.*[a-z])")  # JOHN: hello
STRAY_TIME_PATTERN = r"\d:\d\d[.,:]\d+\s*\S*>"


def read_textgrid(path: Path) -> list[TimedText]:
    """Parse the word tier of a Praat TextGrid.

    Args:
        path: The file.

    Returns:
        (label, start, end) in seconds, without pauses.

    Raises:
        LipreadError: If the file is malformed.
    """
    from praatio import textgrid as praat
    from praatio.utilities.errors import PraatioException

    try:
        grid = praat.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="silence")
    except (PraatioException, ValueError, IndexError, TypeError, AttributeError):
        raise LipreadError(f"{path.name} is not a TextGrid: save it from Praat as text.") from None
    tiers = [tier for tier in grid.tiers if tier.tierType == "IntervalTier"]
    word_tiers = [tier for tier in tiers if re.search(r"\bwords?\s*$", tier.name.lower())] or tiers
    if len(word_tiers) != 1:
        raise LipreadError(
            f"{path.name} has the tiers {', '.join(grid.tierNames)}: name just one 'words', "
            "that of the person in view."
        )
    return [
        (entry.label, entry.start, entry.end)
        for entry in word_tiers[0].entries
        if normalize_text(entry.label) not in PAUSE_LABELS
    ]


def read_whisper_json(path: Path) -> list[TimedText]:
    """Parse Whisper's JSON output.

    Args:
        path: The file.

    Returns:
        (text, start, end) in seconds, for each word, or for a segment without word times.

    Raises:
        LipreadError: If the file is malformed.
    """
    try:
        transcript = []
        for segment in json.loads(read_text(path))["segments"]:
            for entry in segment.get("words") or [segment]:
                start, end = entry.get("start"), entry.get("end")
                if start is not None and end not in (None, start):
                    text = str(entry.get("word") or entry.get("text") or "")
                    transcript.append((text, float(start), float(end)))
        return transcript
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise LipreadError(
            f"{path.name} is not Whisper's JSON, with 'segments' that have 'start' and 'end'."
        ) from None


def read_subtitles(path: Path) -> list[TimedText]:
    """Parse SRT or WebVTT subtitles.

    Args:
        path: The file.

    Returns:
        (text, start, end) in seconds for each cue, without markup and speaker tags.

    Raises:
        LipreadError: If the file is malformed.
    """
    import pysubs2

    text = read_text(path)
    format_name = path.suffix.lower()[1:]
    try:
        events = pysubs2.SSAFile.from_string("\n".join(text.splitlines()), format_name).events
    except (pysubs2.Pysubs2Error, ValueError, KeyError):
        events = []
    # pysubs2 parses a mistyped timestamp as text, and appends it to the preceding cue.
    has_stray_time = any(re.search(STRAY_TIME_PATTERN, event.text) for event in events)
    if len(events) != text.count("-->") or has_stray_time:
        raise LipreadError(
            f"{path.name} has a cue whose times are not like 00:00:01,200 --> 00:00:01,640."
        )
    # In automatic captions, each cue repeats the last line of the preceding one.
    has_rolling_cues = format_name == "vtt" and "<c>" in text
    transcript = []
    previous_line = None
    for event in events:
        # Text after a blank line is the identifier of the next cue.
        cue = re.split(r"\n\s*\n", event.plaintext.strip())[0]
        lines = [SPEAKER_TAG_PATTERN.sub("", line).strip() for line in cue.splitlines()]
        if lines:
            is_repeated = has_rolling_cues and lines[0] == previous_line
            previous_line = lines[-1]
            if is_repeated:
                lines = lines[1:]
        transcript.append((html.unescape(" ".join(lines)), event.start / 1000, event.end / 1000))
    return transcript


# In order of preference for a video with several transcripts: the most precise times first.
TRANSCRIPT_READERS: dict[str, Callable[[Path], list[TimedText]]] = {
    ".align": read_align_words,
    ".textgrid": read_textgrid,
    ".json": read_whisper_json,
    ".srt": read_subtitles,
    ".vtt": read_subtitles,
}


def pair_transcripts(
    videos: list[Path], files: list[Path]
) -> tuple[dict[Path, list[Path]], list[Path]]:
    """Match transcripts to videos by path. `talk.srt` and `talk.ro.srt` both match `talk.mp4`.

    Args:
        videos: Video files and directories of frames.
        files: Files of any type.

    Returns:
        The transcripts of each video that has any, and the transcripts without a video.
    """
    videos_by_stem: dict[Path, Path] = {}
    for video in videos:
        videos_by_stem.setdefault(video if video.is_dir() else video.with_suffix(""), video)
    transcripts_by_video = defaultdict(list)
    unmatched_transcripts = []
    for file in files:
        reader = TRANSCRIPT_READERS.get(file.suffix.lower())
        if reader is None:
            continue
        stem = file.with_suffix("")
        if reader is read_subtitles and stem not in videos_by_stem:
            stem = stem.with_suffix("")  # Remove the language tag.
        video_path = videos_by_stem.get(stem)
        if reader is read_whisper_json and not (video_path and b'"segments"' in file.read_bytes()):
            continue  # Many programs write unrelated JSON files.
        if video_path:
            transcripts_by_video[video_path].append(file)
        else:
            unmatched_transcripts.append(file)
    return dict(transcripts_by_video), unmatched_transcripts


def segment_by_transcript(clip: Clip, files: list[Path], language: str) -> Iterator[Clip]:
    """Label and segment a recording with the most precise of its transcripts.

    Args:
        clip: The whole recording.
        files: Its transcript files.
        language: The spoken language's code, which selects among tagged files, or "".

    Returns:
        The labelled clips.

    Raises:
        LipreadError: If the transcript is malformed, or `language` does not select exactly one.
    """
    file = _select_transcript(Path(clip.path).stem, files, language)
    reader = TRANSCRIPT_READERS[file.suffix.lower()]
    entries = [
        (normalize_text(NON_SPEECH_PATTERN.sub(" ", text)), start, end)
        for text, start, end in reader(file)
    ]
    is_multiword = [" " in text for text, _, _ in entries if text]
    # One multiword cue makes all subtitles phrases. Other formats need a majority, because timed
    # words can include an entry such as "New York".
    if reader is read_subtitles:
        are_phrases = any(is_multiword)
    else:
        are_phrases = sum(is_multiword) > len(is_multiword) / 2
    return segment_recording(clip, entries, file.name, are_phrases)


def _select_transcript(video_stem: str, files: list[Path], language: str) -> Path:
    best_suffix = min((file.suffix.lower() for file in files), key=list(TRANSCRIPT_READERS).index)
    files = [file for file in files if file.suffix.lower() == best_suffix]
    # The language tag of `talk.en-GB.srt` is "en".
    tags = {file: file.stem.removeprefix(video_stem).lstrip(".").split("-")[0] for file in files}
    candidates = [file for file in files if not language or tags[file] == language]
    if not candidates:
        candidates = [file for file in files if not re.fullmatch("[a-z]{2,3}", tags[file])]
    if len(candidates) != 1:
        names = " and ".join(file.name for file in files)
        raise LipreadError(f"It has {names}: `language` must name the one that is spoken.")
    return candidates[0]
