"""Write small corpora to disk, and read them back."""

from lipread_core.corpora.readers import READERS
from lipread_core.data.manifest import Clip, DroppedClip

LRW_TEXT = (
    "Disk reference: 61\r\nProgram start: 2014-03-09 18:00:00 +0000\r\n"
    "Clip start: 512.36 seconds\r\nDuration: 0.40 seconds\r\n"
)


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


def read_clips(corpus, root):
    return {row.id: row for row in READERS[corpus](root) if isinstance(row, Clip)}


def read_drop_codes(corpus, root):
    return {row.id: row.code for row in READERS[corpus](root) if isinstance(row, DroppedClip)}
