"""Normalize transcripts and labels."""

import unicodedata

# Replace the typographic apostrophe, and remove invisible characters.
CHARACTER_REPLACEMENTS = str.maketrans(
    {"’": "'", "\u200b": "", "\ufeff": "", "\u00ad": "", "\0": ""}
)


def compose_accents(text: str) -> str:
    """Return `text` in Unicode NFC. File names on macOS store accents as separate characters."""
    return unicodedata.normalize("NFC", text)


def normalize_label(label: str) -> str:
    """Normalize a class name or a timed token so that it remains a single word.

    Args:
        label: Text that may contain spaces.

    Returns:
        The result of `normalize_text`, with underscores instead of spaces.
    """
    return normalize_text(label).replace(" ", "_")


def normalize_text(text: str) -> str:
    """Normalize a transcript so that, for example, 'Due.' and 'due' are the same word.

    Args:
        text: Text in any script.

    Returns:
        Lower-case words with composed accents and no leading or trailing punctuation, separated
        by single spaces.
    """
    text = compose_accents(text.lower().translate(CHARACTER_REPLACEMENTS))
    words = [_strip_punctuation(word) for word in text.split()]
    return " ".join(word for word in words if word)


def _strip_punctuation(word: str) -> str:
    punctuation = [character for character in word if unicodedata.category(character)[0] == "P"]
    return word.strip("".join(punctuation))
