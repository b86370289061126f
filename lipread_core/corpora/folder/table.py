"""A CSV of `path` and `text`, with any of `speaker`, `split`, `start` and `end`."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from lipread_core.corpora.files import is_hidden, read_text
from lipread_core.corpora.segmentation import build_clip_around_words, build_phrase_clip
from lipread_core.data.manifest import (
    SPLIT_NAMES,
    Clip,
    ClipError,
    DropCode,
    DroppedClip,
    ManifestRow,
)
from lipread_core.text.normalization import compose_accents, normalize_label, normalize_text
from lipread_core.utils.csv_io import ESCAPED_FORMULA_PATTERN
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.logs import logger
from lipread_core.video.image_sequences import CROPS_SUFFIX

TABLE_SUFFIXES = {".csv", ".tsv"}
# The accepted headings of each column.
HEADINGS = {
    "path": "path file filename filepath video videopath",
    "text": "text transcript transcription sentence",
    "word": "word label class",
    "speaker": "speaker speakerid subject person participant",
    "split": "split set subset partition",
    "start": "start starttime begin onset",
    "end": "end endtime stop offset",
}
COLUMN_BY_HEADING = {
    heading: column for column, headings in HEADINGS.items() for heading in headings.split()
}
TIME_COLUMNS = ("start", "end")
# [[hours:]minutes:]seconds, with a decimal point or comma.
TIME_PATTERN = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d\d?)?)\s*s?"
)
MAX_HEADER_ROW = 20  # The header may follow title rows.
NumberedRow = tuple[int, list[str]]  # A line number and the cells of that row.


def find_table(root: Path) -> Path | None:
    """Find the table that lists a user's videos.

    Args:
        root: A file or a directory.

    Returns:
        `root` if it is a file, or else the table directly inside it, or None.

    Raises:
        LipreadError: If the directory holds several tables.
    """
    if root.is_file():
        return root
    files = [file for file in sorted(root.iterdir()) if file.suffix.lower() in TABLE_SUFFIXES]
    files = [file for file in files if not is_hidden(file.name)]
    if len(files) > 1:
        raise LipreadError(f"{root} holds several tables: give the path of the one to read.")
    return files[0] if files else None


def read_clip_table(file: Path) -> Iterator[ManifestRow]:
    """Read a table that lists videos.

    Args:
        file: A UTF-8 table. Paths in it are relative to its directory.

    Yields:
        One manifest row per table row. A dropped row is identified by its line number.

    Raises:
        LipreadError: If the file cannot be parsed, or its header is missing or ambiguous.
    """
    delimiter, columns, rows = _parse_table(file)
    ambiguous_marks = _find_ambiguous_marks(delimiter, columns, rows)
    first_line_by_id: dict[str, int] = {}
    for line_number, cells in rows:
        try:
            if any(cells[len(columns) :]):
                raise LipreadError(
                    f"It has more cells than the header: quote a text with {delimiter!r}."
                )
            row = dict(zip(columns, cells, strict=False))
            clip = _build_clip(row, file.parent, ambiguous_marks)
            first_line = first_line_by_id.setdefault(clip.id, line_number)
            if first_line != line_number:
                raise LipreadError(f"It gives the same video and start as line {first_line}.")
            yield clip
        except LipreadError as error:
            yield DroppedClip.from_error(
                f"{file.name}, line {line_number}", error, DropCode.BAD_ROW
            )


def _find_ambiguous_marks(delimiter: str, columns: list[str], rows: list[NumberedRow]) -> str:
    """Return the decimal marks that could also be thousands separators in the time columns."""
    time_characters: set[str] = set()
    for _, cells in rows:
        for column, cell in zip(columns, cells, strict=False):
            if column in TIME_COLUMNS:
                time_characters.update(cell)
    if {",", "."} <= time_characters:
        return ",."
    return "," if delimiter == "," else ""


def _parse_table(file: Path) -> tuple[str, list[str], list[NumberedRow]]:
    """Return the delimiter, each column's name ("" if unknown), and the non-empty rows."""
    if file.suffix.lower() not in {*TABLE_SUFFIXES, ".txt"}:
        raise LipreadError(
            f"{file.name} is not a table: give a directory, or save it as CSV UTF-8."
        )
    text = read_text(file)
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            for header in islice(reader, MAX_HEADER_ROW):
                columns = [_get_column_name(heading) for heading in header]
                if "path" in columns and {"text", "word"} & set(columns):
                    _check_header(file, header, columns)
                    return (
                        delimiter,
                        columns,
                        list(_read_nonempty_rows(file, reader, header, delimiter)),
                    )
        except csv.Error as error:
            raise LipreadError(f"{file.name}, line {reader.line_num}: {error}.") from None
    raise LipreadError(
        f"{file.name} has no header row with 'path' and 'text': add one, or if it does not list "
        "the videos, move it out of the directory."
    )


def _get_column_name(heading: str) -> str:
    """Map a heading to its column, ignoring case, punctuation and a unit in parentheses."""
    return COLUMN_BY_HEADING.get(re.sub(r"\(.*\)|[\W_]", "", heading.lower()), "")


def _read_nonempty_rows(
    file: Path, reader: Any, header: list[str], delimiter: str
) -> Iterator[NumberedRow]:
    line_number = reader.line_num + 1
    for row in reader:
        # An unclosed quotation mark merges the following rows into one cell. They are recognized
        # by a file suffix before a delimiter.
        continuation_lines = (line for cell in row for line in cell.split("\n")[1:])
        if any(
            re.match(rf".*\.\w{{3,4}}\s*{re.escape(delimiter)}", line)
            for line in continuation_lines
        ):
            raise LipreadError(f"{file.name}, line {line_number}: a quotation mark is not closed.")
        cells = [cell.strip() for cell in row]
        if any(cells) and row != header:
            yield line_number, cells
        line_number = reader.line_num + 1


def _check_header(file: Path, header: list[str], columns: list[str]) -> None:
    if {"text", "word"} <= set(columns):
        raise LipreadError(f"{file.name} has both a text and a word column: keep one.")
    column_pairs = list(zip(header, columns, strict=True))
    unused_headings = [
        heading for heading, column in column_pairs if heading.strip() and not column
    ]
    if unused_headings:
        logger.warning(
            f"Note: {file.name}'s columns {', '.join(unused_headings)} are not read. "
            f"The supported columns are {', '.join(HEADINGS)}."
        )
    for column in HEADINGS:
        headings = [heading.strip() for heading, name in column_pairs if name == column]
        if len(headings) > 1:
            raise LipreadError(
                f"{file.name} has both {' and '.join(headings)}: keep one, as {column!r}."
            )
        if column in TIME_COLUMNS and headings and re.search(r"\((?!s(ec\w*)?\))", headings[0]):
            raise LipreadError(
                f"{file.name} has the column {headings[0]!r}: give times in seconds."
            )
    for name, column in column_pairs:
        if not column and re.match(r"\s*(start|end)[\W_]", name.lower()):
            raise LipreadError(
                f"{file.name} has the column {name!r}: call it 'start' or 'end', in seconds."
            )


def _build_clip(row: dict[str, str], directory: Path, ambiguous_marks: str) -> Clip:
    row = {
        column: re.sub(ESCAPED_FORMULA_PATTERN, r"\1", row.get(column, "")) for column in HEADINGS
    }
    path = _resolve_video_path(row["path"], directory)
    if row["split"] and row["split"].lower() not in SPLIT_NAMES:
        raise LipreadError(f"There is no split {row['split']!r}: use train, val or test.")
    text = normalize_label(row["word"]) or normalize_text(row["text"])
    relative_path = path.relative_to(directory) if path.is_relative_to(directory) else path
    clip = Clip(
        relative_path.as_posix(),
        str(path),
        text,
        speaker=compose_accents(row["speaker"]),
        split=SPLIT_NAMES.get(row["split"].lower(), ""),
        cropped=path.suffix.lower() == CROPS_SUFFIX,
    )
    if not (row["start"] or row["end"]):
        return clip
    start, end = (_parse_seconds(row[column] or "0", ambiguous_marks) for column in TIME_COLUMNS)
    if row["end"] and end <= start:
        raise LipreadError(f"It ends at {end:g} s, not after its start at {start:g} s.")
    if row["start"] and row["end"] and text and " " not in text:
        # The margins around the word may hold other speech.
        return build_clip_around_words(replace(clip, partial_transcript=True), [(text, start, end)])
    return build_phrase_clip(clip, text, start, end)


def _resolve_video_path(cell: str, directory: Path) -> Path:
    """File systems differ in their Unicode normalization, so each form of the name is tried."""
    name = cell.replace("\\", "/")
    for spelling in name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name):
        if name and (directory / spelling).exists():
            return (directory / spelling).resolve()
    raise ClipError(f"There is no video {name!r} in {directory}.", DropCode.MISSING_VIDEO)


def _parse_seconds(cell: str, ambiguous_marks: str) -> float:
    match = TIME_PATTERN.fullmatch(cell)
    if not match:
        raise LipreadError(f"{cell!r} is not a time: write seconds, such as 61.5 or 1:01.5.")
    if ambiguous_marks and re.fullmatch(rf"[1-9]\d{{0,2}}[{ambiguous_marks}]\d{{3}}", cell):
        raise LipreadError(
            f"{cell!r} may be thousands or a decimal: use decimal points throughout."
        )
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return round(3600 * hours + 60 * minutes + seconds, 3)
