"""Select the clips and the word classes of a dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from lipread_core.data.manifest import Clip, build_clip_table, build_word_table
from lipread_core.data.sampling import sample_clips
from lipread_core.data.splits import SplitAssignment, SplitOptions, assign_splits
from lipread_core.text.normalization import normalize_label
from lipread_core.utils.errors import LipreadError

MAX_LISTED_WORDS = 10


@dataclass(frozen=True)
class Selection:
    """Which clips and word classes a dataset gets.

    Attributes:
        words: The word classes, or the number of most frequent words. None for all.
        skip_absent_words: Omit a listed word that occurs in no training clip, instead of raising.
        limit: The size of a seeded subset of the clips. None for all.
        splits: How to assign the splits.
    """

    words: int | Sequence[str] | None = None
    skip_absent_words: bool = False
    limit: int | None = None
    splits: SplitOptions = field(default_factory=SplitOptions)


def select_clips(
    clips: list[Clip], selection: Selection, history: list[SplitAssignment]
) -> list[Clip]:
    """Apply `selection.limit`, and validate speakers and words before any track is extracted.

    Args:
        clips: The clips of a corpus.
        selection: The word classes, the limit and the split options.
        history: The split assignments of earlier preparations.

    Returns:
        `clips` if there is no limit, or else a subset with assigned splits.
    """
    assigned = assign_splits(clips, selection.splits, history)
    if selection.words is not None:
        vocabulary = set(choose_vocabulary(build_clip_table(assigned), selection))
        assigned = [clip for clip in assigned if not vocabulary.isdisjoint(clip.text.split())]
    return clips if selection.limit is None else sample_clips(assigned, selection.limit)


def choose_vocabulary(clips: pd.DataFrame, selection: Selection) -> list[str]:
    """Choose the word classes from the training split, or from all clips if it is empty.

    Args:
        clips: A manifest with assigned splits.
        selection: The listed words, or their number.

    Returns:
        The classes, sorted.

    Raises:
        LipreadError: If a listed word occurs in no training clip and may not be omitted.
    """
    training_clips = clips[clips["split"] == "train"]
    counts = Counter(build_word_table(clips if training_clips.empty else training_clips)["word"])
    if selection.words is None:
        return sorted(counts)
    if isinstance(selection.words, int):
        by_frequency = sorted(counts, key=lambda word: (-counts[word], word))
        return sorted(by_frequency[: selection.words])
    listed_words = _normalize_words(selection.words)
    absent_words = ", ".join(word for word in listed_words if word not in counts)
    if absent_words and not selection.skip_absent_words:
        raise LipreadError(f"No training clip says {absent_words}: correct `words`.")
    return [word for word in listed_words if word in counts]


def _normalize_words(words: Sequence[str]) -> list[str]:
    return sorted({normalize_label(word) for word in words} - {""})


def describe_missing_classes(
    manifest: pd.DataFrame, vocabulary: list[str], selection: Selection
) -> list[str]:
    """Warn of listed words, or words of single-word clips, that did not become classes.

    Args:
        manifest: The dataset's manifest.
        vocabulary: Its classes.
        selection: The listed words, or their number.

    Returns:
        One warning, or an empty list.
    """
    if isinstance(selection.words, int):
        return []
    single_words = [text for text in set(manifest["text"]) if " " not in text]
    expected_words = _normalize_words(selection.words or single_words)
    missing_words = sorted(set(expected_words) - set(vocabulary))
    if not missing_words:
        return []
    word_list = ", ".join(missing_words[:MAX_LISTED_WORDS])
    if len(missing_words) > MAX_LISTED_WORDS:
        word_list += ", …"
    return [f"No training clip says these words, so they are not classes: {word_list}."]
