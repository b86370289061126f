"""User data: a table, videos with transcript files, or one directory per word."""

from collections.abc import Iterator
from pathlib import Path

from lipread_core.corpora.folder import auto_avsr, table, tree
from lipread_core.data.manifest import ManifestRow


def read_directory(root: Path, language: str = "", labelled: bool = True) -> Iterator[ManifestRow]:
    """Detect the layout of a user's data, and read it.

    Args:
        root: A directory, or a table that lists videos.
        language: The spoken language's code, which selects among subtitle files, or "".
        labelled: If false, directories name speakers instead of words, and a video needs no
            transcript.

    Returns:
        The manifest rows.
    """
    if table_path := table.find_table(root):
        return table.read_clip_table(table_path)
    if label_files := auto_avsr.find_label_files(root):
        return auto_avsr.read_auto_avsr(root, label_files)
    return tree.read_tree(root, language, labelled)
