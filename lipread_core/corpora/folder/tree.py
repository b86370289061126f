"""Videos in a directory tree. A directory names a speaker if there are transcripts, else a word."""

import mimetypes
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from lipread_core.corpora.files import find_files
from lipread_core.corpora.transcripts import (
    TRANSCRIPT_READERS,
    pair_transcripts,
    segment_by_transcript,
)
from lipread_core.data.manifest import SPLIT_NAMES, Clip, DropCode, DroppedClip, ManifestRow
from lipread_core.text.normalization import compose_accents, normalize_label
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.outputs import find_outputs
from lipread_core.video.decoding import VIDEO_SUFFIXES
from lipread_core.video.image_sequences import CROPS_SUFFIX, IMAGE_SUFFIXES

CLIP_SUFFIXES = {*VIDEO_SUFFIXES, CROPS_SUFFIX}
NON_VIDEO_MEDIA_TYPES = ("text/", "audio/", "application/pdf", "application/xml")
MIN_CLIP_FRAMES = 5  # A directory with fewer images is not a clip.


def read_tree(root: Path, language: str, labelled: bool) -> Iterator[ManifestRow]:
    """Read the videos below a directory, with labels from transcripts or directory names.

    Args:
        root: The directory.
        language: The spoken language's code, which selects among subtitle files, or "".
        labelled: If false, directories never name words, and a video needs no transcript.

    Yields:
        The clips, and a `DroppedClip` for every file that could be data and is not used.

    Raises:
        LipreadError: If the meaning of the directory names is ambiguous.
    """
    all_files = find_files(root)
    output_files = find_outputs(all_files)
    files = [file for file in all_files if file not in output_files]
    videos = _find_videos(files, root)
    transcripts, unmatched_transcripts = pair_transcripts(videos, files)
    if labelled:
        _check_transcript_coverage(root, videos, transcripts, unmatched_transcripts)
    has_word_directories = labelled and not transcripts
    split_parents = _find_split_parents([video.relative_to(root) for video in videos])
    used_ids = set()
    for video in videos:
        clip = _build_clip(video, root, split_parents, has_word_directories)
        if clip.id in used_ids:
            reason = f"{video.name} has the same name as another video."
            yield DroppedClip(clip.id, reason, DropCode.BAD_LAYOUT)
        elif video in transcripts:
            try:
                yield from segment_by_transcript(clip, transcripts[video], language)
            except LipreadError as error:
                yield DroppedClip.from_error(clip.id, error, DropCode.BAD_TRANSCRIPT)
        elif labelled and transcripts:
            reason = f"There is no transcript beside it, such as {video.stem}.srt."
            yield DroppedClip(clip.id, reason, DropCode.BAD_TRANSCRIPT)
        else:
            yield clip
        used_ids.add(clip.id)
    if transcripts:
        for file in unmatched_transcripts:
            reason = f"There is no video beside {file.name}."
            yield DroppedClip(_get_clip_id(file, root), reason, DropCode.MISSING_VIDEO)
    for file in sorted(output_files):
        reason = (
            "It is an unedited output of a prediction or explanation, so it is not read as data."
        )
        yield DroppedClip(file.relative_to(root).as_posix(), reason, DropCode.NOT_A_CLIP)
    yield from _list_skipped_files(root, files, videos)


def _check_transcript_coverage(
    root: Path,
    videos: list[Path],
    transcripts: dict[Path, list[Path]],
    unmatched_transcripts: list[Path],
) -> None:
    """Reject layouts in which speaker directories could be read as words, or the reverse."""
    if unmatched_transcripts and not transcripts:
        raise LipreadError(
            f"{unmatched_transcripts[0].relative_to(root)} has no video of the same name beside "
            "it: put each transcript next to its video, or if the directories are words, move it "
            "away."
        )
    is_nested = any(video.parent != root for video in videos)
    if is_nested and 0 < len(transcripts) <= len(videos) / 2:
        example = next(iter(transcripts.values()))[0].relative_to(root)
        raise LipreadError(
            f"Only {len(transcripts)} of {len(videos)} videos have a transcript, such as "
            f"{example}. If the directories are words, move the transcripts away. If they are "
            "speakers, move the other videos away, or pass `transcribe=True`."
        )


def _build_clip(
    video: Path, root: Path, split_parents: set[tuple[str, ...]], has_word_directories: bool
) -> Clip:
    """Derive a clip's split, word and speaker from the directories between `root` and `video`."""
    parts = video.relative_to(root).parts[:-1]
    split_names = []
    other_names = []
    for depth, part in enumerate(parts):
        if parts[:depth] in split_parents:
            split_names.append(part)
        else:
            other_names.append(part)
    word = other_names.pop() if has_word_directories and other_names else ""
    for name in other_names:
        if name.lower() in SPLIT_NAMES:
            raise LipreadError(
                f"The directory {name!r} is a split, and some beside it are not: "
                "name them train, val and test, or move them away."
            )
    return Clip(
        _get_clip_id(video, root),
        str(video),
        normalize_label(word),
        speaker=compose_accents(other_names[0]) if other_names else "",
        split=SPLIT_NAMES[split_names[0].lower()] if split_names else "",
        cropped=video.suffix.lower() == CROPS_SUFFIX,
    )


def _list_skipped_files(root: Path, files: list[Path], videos: list[Path]) -> Iterator[DroppedClip]:
    """List the images and the files of unknown type that could be clips and are not read."""
    video_directories = {video.parent for video in videos}
    image_counts = _count_images(files)
    for directory in sorted(image_counts.keys() - set(videos)):
        name = directory.relative_to(root).as_posix()
        count = image_counts[directory]
        if count >= MIN_CLIP_FRAMES:
            reason = f"Its {count} images are not read: give each clip's frames a directory."
            yield DroppedClip(name, reason, DropCode.BAD_LAYOUT)
        elif directory != root and directory not in video_directories:
            reason = f"It has {count} images, and a clip needs {MIN_CLIP_FRAMES} frames."
            yield DroppedClip(name, reason, DropCode.NOT_A_CLIP)
    known_suffixes = {*CLIP_SUFFIXES, *IMAGE_SUFFIXES, *TRANSCRIPT_READERS}
    for file in files:
        media_type = mimetypes.guess_type(file.name)[0] or ""
        if file.suffix.lower() in known_suffixes or media_type.startswith(NON_VIDEO_MEDIA_TYPES):
            continue
        reason = f"{file.suffix!r} is not a known video suffix: if it is a video, save it as .mp4."
        yield DroppedClip(file.relative_to(root).as_posix(), reason, DropCode.NOT_A_CLIP)


def _count_images(files: list[Path]) -> Counter[Path]:
    return Counter(file.parent for file in files if file.suffix.lower() in IMAGE_SUFFIXES)


def _get_clip_id(path: Path, root: Path) -> str:
    stem = path if path.is_dir() else path.with_suffix("")
    return stem.relative_to(root).as_posix()


def _find_videos(files: list[Path], root: Path) -> list[Path]:
    """Return the video files and the directories of frames."""
    video_files = [file for file in files if file.suffix.lower() in CLIP_SUFFIXES]
    # Images in the root or beside video files are thumbnails, not frames.
    thumbnail_directories = {root, *(video.parent for video in video_files)}
    frame_directories = [
        directory
        for directory, count in _count_images(files).items()
        if count >= MIN_CLIP_FRAMES and directory not in thumbnail_directories
    ]
    return sorted(video_files + frame_directories)


def _find_split_parents(videos: list[Path]) -> set[tuple[str, ...]]:
    """Return the directories with only splits inside. Among other names, "train" is a word."""
    children = defaultdict(set)
    for video in videos:
        for depth, part in enumerate(video.parts[:-1]):
            children[video.parts[:depth]].add(part.lower())
    return {parent for parent, names in children.items() if names <= set(SPLIT_NAMES)}
