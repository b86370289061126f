"""Convert a word to visemes: groups of phonemes that have the same mouth shape.

The rules use spelling only. They are accurate for Romanian, Italian and German, and approximate
for English.
"""

import re
import unicodedata
from itertools import groupby

# Each string lists the phonemes of one viseme. The first phoneme is the viseme's name.
VISEME_GROUPS = [
    "a",
    "e",
    "i y",
    "o",
    "u w",
    "p b m",
    "f v",
    "t d n",
    "l th",
    "s z",
    "sh j",
    "k g h q",
    "r",
]
PHONEME_TO_VISEME = {
    phoneme: group.split()[0] for group in VISEME_GROUPS for phoneme in group.split()
}

# (pattern, replacement) pairs that convert letters to the phonemes above. They apply in order.
SPELLING_RULES = {
    "ro": [
        ("[șş]", "sh"),
        ("[țţ]", "ts"),
        ("[âî]", "i"),
        ("[cg](?=[ei])", "j"),
    ],
    "it": [
        ("sc(?=[ei])", "j"),
        ("(?<!s)h", ""),
        ("[cg]i(?=[aeou])|[cg](?=[ei])", "j"),
        ("g(?=n|li)", ""),
        ("z+", "ts"),
    ],
    "de": [
        ("t?sch|^s(?=[pt])", "j"),
        ("ch|ck|ng", "k"),
        ("ß", "s"),
        ("z", "ts"),
        ("w", "v"),
        ("ä", "e"),
        ("ei", "ai"),
        ("ie", "i"),
        ("eu", "oi"),
        ("(?<=[aeiouöü])h", ""),
    ],
    "en": [
        ("t?ch|[st]i(?=on)", "sh"),
        ("ph", "f"),
        ("^wh", "w"),
        ("^kn", "n"),
        ("igh", "ai"),
        ("gh", ""),
        ("c(?=[eiy])", "s"),
        ("ee|ea", "i"),
        ("oo", "u"),
        ("ay|ai", "ei"),
        ("(?<=...)e$", ""),
    ],
}
VISEME_LANGUAGES = tuple(SPELLING_RULES)

# Words that the rules would mispronounce, including the names of letters, which GRID uses.
ENGLISH_PRONUNCIATIONS = {
    **{letter: f"{letter}i" for letter in "bdptv"},
    **{letter: f"e{letter}" for letter in "flmnsx"},
    "a": "ei",
    "c": "si",
    "e": "i",
    "g": "ji",
    "h": "eish",
    "i": "ai",
    "j": "jei",
    "k": "kei",
    "o": "ou",
    "q": "kiu",
    "r": "ar",
    "u": "iu",
    "y": "wai",
    "z": "zed",
    "by": "bai",
    "one": "wan",
    "two": "tu",
    "four": "for",
    "five": "faiv",
    "eight": "eit",
    "nine": "nain",
}


def spell_visemes(word: str, language: str) -> list[str]:
    """Convert a word to its sequence of visemes.

    Args:
        word: A normalized word.
        language: One of `VISEME_LANGUAGES`.

    Returns:
        The viseme names. Consecutive equal visemes are merged, because they appear as one.
    """
    if language == "en" and word in ENGLISH_PRONUNCIATIONS:
        pronunciation = ENGLISH_PRONUNCIATIONS[word]
    else:
        pronunciation = word
        for pattern, replacement in SPELLING_RULES[language]:
            pronunciation = re.sub(pattern, replacement, pronunciation)
    # NFD separates accents from their letters, so that the lookup below drops them.
    pronunciation = unicodedata.normalize("NFD", pronunciation)
    pronunciation = pronunciation.replace("c", "k").replace("x", "ks")
    phonemes = re.findall("sh|th|.", pronunciation)
    visemes = [PHONEME_TO_VISEME[phoneme] for phoneme in phonemes if phoneme in PHONEME_TO_VISEME]
    return [viseme for viseme, _ in groupby(visemes)]
