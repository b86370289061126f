"""Validate and sanitize the names of datasets and runs, and decode file names."""

import re
import unicodedata

MAX_NAME_BYTES = 240  # File systems allow 255, and lock files add a suffix.
MAX_SANITIZED_CHARACTERS = 100


def is_valid_name(name: str) -> bool:
    """Check whether a string can name a dataset or run.

    Args:
        name: The string, in any script.

    Returns:
        Whether `name` starts with a word character, contains only word characters and ".+-",
        does not end with ".", and fits in `MAX_NAME_BYTES`.
    """
    if not name or not _is_word_character(name[0]) or name.endswith("."):
        return False
    if not all(_is_word_character(character) or character in ".+-" for character in name):
        return False
    return len(name.encode()) <= MAX_NAME_BYTES


def _is_word_character(character: str) -> bool:
    # Unlike the regular expression \w, this includes vowel signs and the zero-width joiners.
    return unicodedata.category(character)[0] in "LMN" or character in "_\u200c\u200d"


def sanitize_name(text: str, max_bytes: int = 200) -> str:
    """Convert text to a valid dataset or run name.

    Args:
        text: Any text, such as the stem of a file name.
        max_bytes: The maximum length of the name in UTF-8.

    Returns:
        The text with hyphens instead of invalid characters, or "data" if nothing remains.
    """
    characters = [
        character if _is_word_character(character) or character in "+-" else " "
        for character in unicodedata.normalize("NFC", text)
    ]
    hyphenated = re.sub(" +", "-", "".join(characters))
    name = hyphenated.strip("-+")[:MAX_SANITIZED_CHARACTERS]
    return name.encode()[:max_bytes].decode(errors="ignore") or "data"


def decode_file_name(name: str) -> str:
    """Convert a file name to valid Unicode.

    Args:
        name: A name from the file system, which may contain surrogate escapes.

    Returns:
        The name, with an escape such as `\\xe9` for each byte that is not UTF-8.
    """
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
