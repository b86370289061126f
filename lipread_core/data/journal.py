"""`cuts.sqlite`: the result of extracting each track, so that preparation can resume."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from lipread_core.data.manifest import DropCode
from lipread_core.utils.errors import LipreadError
from lipread_core.video.image_sequences import list_frame_files
from lipread_core.video.motion import find_frozen_frames, find_word_centre, is_blank
from lipread_core.video.signatures import compute_signature
from lipread_core.video.sources import FPS

JOURNAL_FILE = "cuts.sqlite"
LOCKING_UNSUPPORTED_CODES = {sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_IOERR_RDLOCK}
SAMPLED_BYTES = 1 << 16


@dataclass(frozen=True)
class TrackRecord:
    """The result of extracting one track. It does not depend on the labels, which may change.

    Attributes:
        track: The track's name.
        error: Why extraction failed, or "".
        digest: The hash of the track's pixels.
        height: The height of the source region that the track covers, in pixels.
        width: The width of that region.
        face_detected: A bool array (T,), as bytes.
        landmarks: A float32 array as in `FaceTrack`, as bytes. Empty for a mouth-only video.
        warning: The warnings of the extraction, or "".
        lip_speed: A float32 array (T,), as bytes. Empty if the face was not tracked.
        face_count: As in `FaceTrack`, or 0 if the face was not tracked.
        shot_count: Likewise.
        error_code: The kind of `error`. The journal does not store it, because a failed track is
            extracted again whenever a dataset's list of dropped clips is written.
    """

    track: str
    error: str = ""
    digest: str = ""
    height: int = 0
    width: int = 0
    face_detected: bytes = b""
    landmarks: bytes = b""
    warning: str = ""
    lip_speed: bytes = b""
    face_count: int = 0
    shot_count: int = 0
    error_code: DropCode = DropCode.UNKNOWN


@dataclass(frozen=True)
class TrackSummary:
    """Properties that are computed from a stored track, without tracking the face again.

    Attributes:
        track: The track's name.
        word_centre: In seconds. It is used if the clip holds one word without word times.
        is_blank: Whether every frame is blank.
        file_id: A content hash that identifies the source file wherever it is copied.
        signature: A motion descriptor that identifies the video after re-encoding.
        is_frozen: The bool array (T,) of `find_frozen_frames`, as bytes.
    """

    track: str
    word_centre: float
    is_blank: bool
    file_id: str
    signature: bytes
    is_frozen: bytes


def summarize_track(
    track_name: str, frames: np.ndarray, landmarks: np.ndarray | None, source_path: Path
) -> TrackSummary:
    """Compute a track's summary.

    Args:
        track_name: The track's name.
        frames: The track, uint8 (T, H, W).
        landmarks: As in `MouthTrack`.
        source_path: The video or directory of frames that it was extracted from.

    Returns:
        The summary.
    """
    return TrackSummary(
        track_name,
        word_centre=round(find_word_centre(frames) / FPS, 3),
        is_blank=is_blank(frames),
        file_id=_compute_file_id(source_path),
        signature=compute_signature(frames, landmarks),
        is_frozen=find_frozen_frames(frames).tobytes(),
    )


def decode_landmarks(landmarks: bytes, face_detected: bytes) -> np.ndarray | None:
    """Return `MouthTrack.landmarks` from the two fields of a `TrackRecord`."""
    if not landmarks:
        return None
    return np.frombuffer(landmarks, np.float32).reshape(len(face_detected), -1, 2)


def _compute_file_id(source_path: Path) -> str:
    """Hash the start, middle and end of the source. Return "" if it cannot be read."""
    try:
        files = list_frame_files(source_path) if source_path.is_dir() else [source_path]
        digest = hashlib.sha256(str(len(files)).encode())
        for path in files[:: max(1, len(files) // 4)]:
            size = path.stat().st_size
            with path.open("rb") as file:
                for offset in 0, size // 2, max(0, size - SAMPLED_BYTES):
                    file.seek(offset)
                    digest.update(file.read(SAMPLED_BYTES))
    except OSError:
        return ""
    return digest.hexdigest()[:16]


class Journal:
    """An open `cuts.sqlite`. Only the holder of the dataset's write lock may write to it."""

    # The table `cuts` has the first columns of a record, and `tracking` those that format 1 lacks.
    CUT_COLUMNS = "track, error, digest, height, width, seen, landmarks, warning"
    TRACKING_COLUMNS = "lip_speed, face_count, shot_count"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def create_tables(self) -> None:
        """Create the tables that do not exist yet."""
        self.connection.executescript(
            f"CREATE TABLE IF NOT EXISTS cuts ({self.CUT_COLUMNS}, PRIMARY KEY (track));"
            f"CREATE TABLE IF NOT EXISTS tracking (track PRIMARY KEY, {self.TRACKING_COLUMNS});"
            "CREATE TABLE IF NOT EXISTS summaries "
            "(track PRIMARY KEY, word_centre, is_blank, file_id, signature, is_frozen);"
        )

    def read_records(self) -> dict[str, TrackRecord]:
        """Return every record, by track name."""
        tracking = {row[0]: row[1:] for row in self.connection.execute("SELECT * FROM tracking")}
        rows = self.connection.execute(f"SELECT {self.CUT_COLUMNS} FROM cuts")
        return {row[0]: TrackRecord(*row, *tracking.get(row[0], ())) for row in rows}

    def read_summaries(self) -> dict[str, TrackSummary]:
        """Return every summary, by track name."""
        with suppress(sqlite3.OperationalError):  # Version 0.1.0 wrote no such table.
            rows = self.connection.execute("SELECT * FROM summaries")
            return {row[0]: TrackSummary(*row) for row in rows}
        return {}

    def read_face(self, track_name: str) -> tuple[np.ndarray | None, np.ndarray]:
        """Read where the face is in the source of one track.

        Args:
            track_name: The track's name.

        Returns:
            The `landmarks` and `face_detected` of `MouthTrack`.
        """
        query = "SELECT landmarks, seen FROM cuts WHERE track=?"
        row = self.connection.execute(query, [track_name]).fetchone()
        if row is None:
            raise sqlite3.DatabaseError(f"it has no track {track_name}")
        return decode_landmarks(*row), np.frombuffer(row[1], bool)

    def write_record(self, record: TrackRecord, summary: TrackSummary | None) -> None:
        """Store the result of one extraction, in one transaction.

        Args:
            record: The result. It replaces any record of the same track.
            summary: The track's summary, or None if the extraction failed.
        """
        *cut, lip_speed, face_count, shot_count, _ = astuple(record)  # `error_code` is not stored.
        with self.connection:
            statement = f"REPLACE INTO cuts ({self.CUT_COLUMNS}) VALUES (?,?,?,?,?,?,?,?)"
            self.connection.execute(statement, cut)
            statement = "REPLACE INTO tracking VALUES (?,?,?,?)"
            self.connection.execute(statement, (record.track, lip_speed, face_count, shot_count))
            if summary:
                statement = "REPLACE INTO summaries VALUES (?,?,?,?,?,?)"
                self.connection.execute(statement, astuple(summary))


@contextmanager
def open_journal(dataset_directory: Path) -> Iterator[Journal]:
    """Open the journal of a dataset.

    Args:
        dataset_directory: The dataset's directory.

    Yields:
        The journal.

    Raises:
        LipreadError: On any database error, also inside the `with` block.
    """
    path = dataset_directory / JOURNAL_FILE
    try:
        with closing(_connect(path)) as connection:
            yield Journal(connection)
    except sqlite3.DatabaseError as error:
        raise LipreadError(
            f"{path} cannot be used ({error}): free some disk space and repeat the "
            "command, or if it is damaged, delete it and prepare again."
        ) from None


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=60)
    try:
        connection.execute("PRAGMA schema_version")
    except sqlite3.DatabaseError as error:
        connection.close()
        if error.sqlite_errorcode not in LOCKING_UNSUPPORTED_CODES:
            raise
        # File systems without flock lack SQLite's locks too. The write lock admits one writer.
        return sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)
    return connection
