"""Read a corpus, apply the user's options to its rows, and prepare the dataset."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lipread_core.corpora.drawn import DEFAULT_LANGUAGE
from lipread_core.corpora.readers import (
    READERS,
    call_reader,
    get_source_opener,
    open_dataset,
    requires_directory,
)
from lipread_core.corpora.segmentation import split_unlabelled_clip
from lipread_core.corpora.sources import get_access_instructions, get_download_directory
from lipread_core.corpora.transcript_cache import Transcriber
from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import list_dataset_directories
from lipread_core.data.manifest import Clip, DropCode, DroppedClip, ManifestRow
from lipread_core.data.preparation import prepare_dataset
from lipread_core.data.selection import Selection
from lipread_core.data.splits import SplitOptions, merge_speaker_spellings
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.logs import logger
from lipread_core.utils.names import decode_file_name, sanitize_name
from lipread_core.utils.storage import resolve_named_directory
from lipread_core.video.image_sequences import check_fps, has_timestamps
from lipread_core.video.sources import FPS

DRAWN_LANGUAGES = {"drawn": "ro", "drawn-en": "en", "drawn-de": "de"}  # By dataset name.


@dataclass(frozen=True)
class PrepareOptions:
    """The options of `lr.prepare`.

    Attributes:
        cropped: Whether the videos show only the mouth.
        language: The spoken language's code, or "" for the corpus's default.
        words: The word classes, or the number of most frequent words. None for all.
        val: The speakers of the validation split.
        test: The speakers of the test split.
        limit: The size of a seeded subset of the clips. None for all.
        unlabelled: Ignore all labels.
        transcriber: Labels the clips that have no transcript, from their audio.
        train_every_word: Split by recording if splitting by speaker leaves a word untrained.
        fps: The frame rate of directories of frames and `.npz` files. None means 25.
        face: Which of several faces to crop, from `parse_face_choice`.
    """

    cropped: bool = False
    language: str = ""
    words: int | Sequence[str] | None = None
    val: Sequence[str] = ()
    test: Sequence[str] = ()
    limit: int | None = None
    unlabelled: bool = False
    transcriber: Transcriber | None = None
    train_every_word: bool = False
    fps: float | None = None
    face: str = ""


def prepare_corpus(
    corpus: str,
    path: Path | None,
    name: str | None,
    options: PrepareOptions,
    overwrite: bool = False,
    rows: Sequence[ManifestRow] | None = None,
) -> Dataset:
    """Prepare a dataset from a corpus.

    Args:
        corpus: A key of `READERS`.
        path: The corpus's directory, or a table. None for its download directory.
        name: The dataset's name. None derives it from `corpus` or `path`.
        options: The user's options.
        overwrite: Replace a different dataset of this name.
        rows: The rows that `read_rows` returned for the same arguments. None reads them.

    Returns:
        The prepared dataset.
    """
    if rows is None:
        rows, _ = read_rows(corpus, path, options)
    name = name or _get_default_name(corpus, path, options)
    resolve_named_directory("datasets", name)  # Reject an invalid name before transcribing.
    is_user_data = corpus == "folder"
    recordings = {row.path for row in rows if isinstance(row, Clip)}
    if is_user_data and 0 < len(recordings) < 3 and not options.unlabelled:
        logger.warning(
            "Note: a recording is never divided, so training needs two, and a test split three."
        )
    rows, notes = _apply_fps(rows, options.fps, is_user_data)
    rows = list(_process_unlabelled_clips(rows, options))
    clips = [row for row in rows if isinstance(row, Clip)]
    dropped = [row for row in rows if isinstance(row, DroppedClip)]
    _check_unique_ids(clips)
    if options.cropped:
        clips = [replace(clip, cropped=True) for clip in clips]
    if options.face:
        clips = [replace(clip, face=options.face) for clip in clips]
    if options.language:
        clips = [replace(clip, language=options.language) for clip in clips]

    split_options = SplitOptions(
        options.val,
        options.test,
        resplit_train=is_user_data,
        train_every_word=options.train_every_word,
    )
    # For a transcriber, the listed words are hints that may not occur in the audio.
    selection = Selection(
        options.words,
        skip_absent_words=options.transcriber is not None,
        limit=options.limit,
        splits=split_options,
    )
    if options.transcriber:
        notes.append(options.transcriber.note)
    rows = [*merge_speaker_spellings(clips), *dropped]
    opener = get_source_opener(corpus)
    return prepare_dataset(name, corpus, rows, selection, opener, overwrite, notes)


def find_dataset(name: str | Dataset) -> Dataset:
    """Open a prepared dataset. The drawn datasets are prepared on first use.

    Args:
        name: The dataset's name or directory. A `Dataset` is returned unchanged.

    Returns:
        The dataset.
    """
    if isinstance(name, Dataset):
        return name
    if name in DRAWN_LANGUAGES and name not in list_dataset_directories():
        return prepare_corpus("drawn", None, None, PrepareOptions(language=DRAWN_LANGUAGES[name]))
    return open_dataset(name)


def read_rows(
    corpus: str, path: Path | None, options: PrepareOptions
) -> tuple[list[ManifestRow], str]:
    """List a corpus's clips, without extracting any track.

    Args:
        corpus: A key of `READERS`.
        path: The corpus's directory, or a table. None for its download directory.
        options: The user's options.

    Returns:
        The rows, and the dataset's default name.

    Raises:
        LipreadError: If the corpus is unknown or absent, or does not support `options`.
    """
    _check_options(corpus, options)
    root = _resolve_root(corpus, path)
    is_table = corpus == "folder" and root.is_file()
    if requires_directory(corpus) and not (root.is_dir() or is_table):
        cause = f"{path} is not a directory. " if path else ""
        raise LipreadError(cause + get_access_instructions(corpus))
    labelled = not (options.unlabelled or options.transcriber)
    rows = [_decode_names(row) for row in call_reader(corpus, root, options.language, labelled)]
    if not rows:
        raise LipreadError(f"{root} holds no videos. {get_access_instructions(corpus)}")
    return rows, _get_default_name(corpus, path, options)


def _check_options(corpus: str, options: PrepareOptions) -> None:
    if corpus not in READERS:
        known_names = ", ".join(sorted(READERS))
        raise LipreadError(f"There is no corpus {corpus!r}: use one of {known_names}.")
    if options.transcriber and (corpus != "folder" or options.unlabelled):
        raise LipreadError(
            "`transcribe=True` requires the corpus 'folder', and excludes `unlabelled=True`."
        )
    if corpus == "drawn" and (options.cropped or options.unlabelled):
        raise LipreadError(
            "The drawn corpus has faces and labels: omit `cropped` and `unlabelled`."
        )


def _apply_fps(
    rows: Sequence[ManifestRow], fps: float | None, is_user_data: bool
) -> tuple[list[ManifestRow], list[str]]:
    """Give `fps` to the clips without timestamps. Return all rows, and a note if it is None."""
    if fps is None and not is_user_data:  # A public corpus has a known rate.
        return list(rows), []
    paths = {row.path for row in rows if isinstance(row, Clip)}
    untimed_paths = {path for path in paths if not has_timestamps(Path(path))}
    if fps is None:
        note = (
            f"{len(untimed_paths)} of {len(paths)} recordings have no timestamps, so {FPS} fps was "
            "assumed: `fps` sets another rate."
        )
        return list(rows), [note] if untimed_paths else []
    check_fps(fps)
    if not untimed_paths:
        raise LipreadError(
            "`fps` is for directories of frames and .npz files, and these videos have their own "
            "timestamps: omit it."
        )
    timed_rows = []
    for row in rows:
        if isinstance(row, Clip) and row.path in untimed_paths:
            row = replace(row, fps=0.0 if fps == FPS else float(fps))  # 0 keeps the stored tracks.
        timed_rows.append(row)
    return timed_rows, []


def _check_unique_ids(clips: list[Clip]) -> None:
    for clip_id, count in Counter(clip.id for clip in clips).items():
        if count > 1:
            raise LipreadError(f"The clip {clip_id} occurs twice: give a directory with one copy.")


def _resolve_root(corpus: str, path: Path | None) -> Path:
    return (path or get_download_directory(corpus)).expanduser().resolve()


def _get_default_name(corpus: str, path: Path | None, options: PrepareOptions) -> str:
    if corpus == "drawn":
        names = {language: name for name, language in DRAWN_LANGUAGES.items()}
        return names[options.language or DEFAULT_LANGUAGE]
    if corpus == "folder":
        root = _resolve_root(corpus, path)
        return sanitize_name(root.stem if root.is_file() else root.name)
    return corpus


def _decode_names(row: ManifestRow) -> ManifestRow:
    """Convert the fields that come from file names to valid Unicode."""
    clip_id = decode_file_name(row.id)
    if isinstance(row, DroppedClip):
        return replace(row, id=clip_id, reason=decode_file_name(row.reason))
    if clip_id == row.id and row.speaker.isascii() and row.text.isascii():
        return row
    text = decode_file_name(row.text)
    if "\\x" in text and "\\x" not in row.text:
        # The encoding is unknown, and a wrong guess would misname the class.
        reason = "The name of its word's directory is not UTF-8: rename the directory."
        return DroppedClip(clip_id, reason, DropCode.BAD_LAYOUT)
    return replace(row, id=clip_id, speaker=decode_file_name(row.speaker), text=text)


def _process_unlabelled_clips(
    rows: Sequence[ManifestRow], options: PrepareOptions
) -> Iterator[ManifestRow]:
    """Transcribe the clips without labels or, if there is no transcriber, only segment them."""
    unlabelled_clips = []
    for row in rows:
        if isinstance(row, Clip) and (options.unlabelled or not row.text):
            unlabelled_clips.append(replace(row, text="", word_times=""))
        else:
            yield row
    if options.transcriber:
        yield from options.transcriber.label_clips(unlabelled_clips)
        return
    for clip in unlabelled_clips:
        try:
            yield from split_unlabelled_clip(clip)
        except LipreadError as error:
            yield DroppedClip.from_error(clip.id, error, DropCode.UNREADABLE_VIDEO)
