"""Assign clips to train, validation and test. An assigned clip keeps its split."""

import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from lipread_core.data.manifest import SPLITS, Clip, encode_path
from lipread_core.utils.errors import LipreadError

HELD_OUT_SPLITS = ("val", "test")
HELD_OUT_FRACTION = 0.15
MIN_SPEAKERS = 4  # With fewer, holding out two leaves too little training data.
# For each manifest column: what a shared value means, and its effect on the scores.
OVERLAP_KINDS = {
    "speaker": ("speaker", "scores are for people the model has seen"),
    "path": ("recording", "scores may be too high"),
    "digest": ("identical video", "scores may be too high"),
}


@dataclass(frozen=True)
class SplitOptions:
    """How to assign splits.

    Attributes:
        val: The speakers of the validation split.
        test: The speakers of the test split.
        resplit_train: Take a missing held-out split from the clips that are declared "train".
        train_every_word: Split by recording if splitting by speaker leaves a word untrained.
    """

    val: Sequence[str] = ()
    test: Sequence[str] = ()
    resplit_train: bool = False
    train_every_word: bool = False


class SplitAssignment(NamedTuple):
    """The split that a clip received in an earlier preparation of the dataset.

    Attributes:
        id: The clip's id.
        path: Its source, encoded as in the manifest.
        digest: The hash of its track's pixels.
        speaker: Its speaker, or "".
        split: The split.
    """

    id: str
    path: str
    digest: str
    speaker: str
    split: str


def get_speaker_key(name: str) -> str:
    """Normalize the case, spacing and Unicode form of `name`: "Ana" and " ana" are one speaker."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def merge_speaker_spellings(clips: list[Clip]) -> list[Clip]:
    """Return `clips` with one spelling for each speaker."""
    names = {clip.speaker for clip in clips}
    spellings = {get_speaker_key(name): name for name in sorted(names, reverse=True)}
    canonical = {name: spellings[get_speaker_key(name)] for name in names}
    if len(spellings) == len(names):
        return clips
    return [replace(clip, speaker=canonical[clip.speaker]) for clip in clips]


def assign_splits(
    clips: list[Clip],
    options: SplitOptions,
    history: Sequence[SplitAssignment] = (),
    digests: Sequence[str] = (),
) -> list[Clip]:
    """Assign a split to each clip.

    Named speakers have priority, then the splits that the corpus declares, then `history`. The
    remaining clips fill each missing held-out split up to 15%.

    Args:
        clips: With `split` as the corpus declares it, or "".
        options: The named speakers and the splitting policy.
        history: The assignments of earlier preparations.
        digests: Each clip's pixel digest, once the tracks are extracted. Equal clips
            share a split.

    Returns:
        The clips, in the same order.

    Raises:
        LipreadError: If `options` names an unknown speaker, or one speaker for both splits.
    """
    named_splits = _map_named_speakers(clips, options)
    if named_splits:
        clips = [_apply_named_speakers(clip, named_splits) for clip in clips]
    declared_splits = {clip.split for clip in clips}
    missing_splits = [split for split in HELD_OUT_SPLITS if split not in declared_splits]
    if "" not in declared_splits and not (options.resplit_train or named_splits):
        return clips
    digests = digests or [""] * len(clips)
    # Naming the speakers of a split releases the clips that it held before.
    history = [entry for entry in history if entry.split not in named_splits.values()]
    previous_splits = _look_up_history(clips, digests, history)
    held_out_paths = {clip.path: clip.split for clip in clips if clip.split in HELD_OUT_SPLITS}

    fixed_splits = {}
    pool = []  # The clips that may fill a missing split, with their previous splits.
    pool_digests = []
    for clip, previous_split, digest in zip(clips, previous_splits, digests, strict=True):
        if clip.split in HELD_OUT_SPLITS:
            fixed_splits[clip.id] = clip.split
        elif not clip.text or (clip.split and not missing_splits):
            fixed_splits[clip.id] = "train"
        elif clip.path in held_out_paths:
            fixed_splits[clip.id] = clip.split or previous_split or held_out_paths[clip.path]
        else:
            is_overridden = clip.split == "train" and previous_split not in ("", *missing_splits)
            pool.append(replace(clip, split="train" if is_overridden else previous_split))
            pool_digests.append(digest)

    by_speaker = _should_split_by_speaker(pool, pool_digests, history, missing_splits)
    splits = _assign_pool(pool, pool_digests, missing_splits, by_speaker)
    training_words = {clip.text for clip in pool if splits[clip.id] == "train"}
    if options.train_every_word and any(clip.text not in training_words for clip in pool):
        splits = _assign_pool(pool, pool_digests, missing_splits, by_speaker=False)
    splits |= fixed_splits
    return [replace(clip, split=splits[clip.id]) for clip in clips]


def _map_named_speakers(clips: list[Clip], options: SplitOptions) -> dict[str, str]:
    """Return the split of each speaker key that `options` names."""
    speakers = {clip.speaker for clip in clips} - {""}
    known_keys = {get_speaker_key(name) for name in speakers}
    names = {*options.val, *options.test}
    unknown_names = sorted(name for name in names if get_speaker_key(name) not in known_keys)
    if unknown_names:
        known_names = ", ".join(sorted(speakers)[:40]) or "none"
        raise LipreadError(
            f"No speaker is named {', '.join(unknown_names)} (speakers: {known_names})."
        )
    val_splits = {get_speaker_key(name): "val" for name in options.val}
    test_splits = {get_speaker_key(name): "test" for name in options.test}
    if shared_keys := sorted(val_splits.keys() & test_splits.keys()):
        raise LipreadError(f"{', '.join(shared_keys)} cannot be in both `val` and `test`.")
    return val_splits | test_splits


def _apply_named_speakers(clip: Clip, named_splits: dict[str, str]) -> Clip:
    if split := named_splits.get(get_speaker_key(clip.speaker)):
        return replace(clip, split=split)
    return replace(clip, split="train") if clip.split in named_splits.values() else clip


def _look_up_history(
    clips: list[Clip], digests: Sequence[str], history: Sequence[SplitAssignment]
) -> list[str]:
    """Return each clip's previous split, or "". A clip may have been renamed, moved or edited."""
    by_id_and_digest = {(entry.id, entry.digest): entry.split for entry in history}
    by_digest = {entry.digest: entry.split for entry in history}
    by_id = {entry.id: entry.split for entry in history}
    by_path = {entry.path: entry.split for entry in history}
    return [
        by_id_and_digest.get((clip.id, digest))
        or by_digest.get(digest)
        or by_id.get(clip.id)
        or by_path.get(encode_path(clip.path), "")
        for clip, digest in zip(clips, digests, strict=True)
    ]


def _should_split_by_speaker(
    pool: list[Clip],
    digests: list[str],
    history: Sequence[SplitAssignment],
    missing_splits: list[str],
) -> bool:
    """Preserve the dataset's existing kind of split. For a new dataset, count the speakers."""
    splits_by_speaker = defaultdict(set)
    for clip in pool:
        if clip.speaker and clip.split:
            splits_by_speaker[clip.speaker].add(clip.split)
    if any(len(splits) > 1 for splits in splits_by_speaker.values()):
        return False
    previous_pairs = {
        (get_speaker_key(entry.speaker), entry.split) for entry in history if entry.speaker
    }
    has_every_split = {split for _, split in previous_pairs} >= {"train", *missing_splits}
    is_disjoint = len({speaker for speaker, _ in previous_pairs}) == len(previous_pairs)
    if missing_splits and has_every_split and is_disjoint:
        return True
    groups = _group_clips(pool, digests, by_speaker=True)
    return len({group[0].speaker for group in groups} - {""}) >= MIN_SPEAKERS


def _group_clips(clips: list[Clip], digests: list[str], by_speaker: bool) -> list[list[Clip]]:
    """Group the clips that must share a split: those of one file, digest or speaker."""
    from scipy.cluster.hierarchy import DisjointSet

    paths = DisjointSet(clip.path for clip in clips)
    first_paths: dict[tuple[str, str], str] = {}
    for clip, digest in zip(clips, digests, strict=True):
        speaker = clip.speaker if by_speaker else ""
        for kind, value in ("digest", digest), ("speaker", speaker):
            if value:
                first_path = first_paths.setdefault((kind, value), clip.path)
                paths.merge(first_path, clip.path)
    groups = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: clip.id):  # Independent of a table's row order.
        groups[paths[clip.path]].append(clip)
    return list(groups.values())


def _assign_pool(
    pool: list[Clip], digests: list[str], missing_splits: list[str], by_speaker: bool
) -> dict[str, str]:
    """Return the split of each clip id. Clips of `pool` that have a split keep it."""
    strata = defaultdict(list)  # Single-word clips are stratified by word.
    for group in _group_clips(pool, digests, by_speaker):
        is_one_word = len({clip.text for clip in group}) == 1 and " " not in group[0].text
        strata[group[0].text if is_one_word else ""].append(group)
    speaker_counts = Counter((clip.speaker, clip.split) for clip in pool if clip.split)
    splits: dict[str, str] = {}
    for groups in strata.values():
        group_splits = _assign_stratum(groups, missing_splits, speaker_counts)
        for group, split in zip(groups, group_splits, strict=True):
            splits |= {clip.id: clip.split or split for clip in group}
    return splits


def _assign_stratum(
    groups: list[list[Clip]], missing_splits: list[str], speaker_counts: Counter[tuple[str, str]]
) -> list[str]:
    """Return a split for each group, and add the held-out ones to `speaker_counts`."""
    splits = [_get_group_split(group) for group in groups]
    target_count = max(1, round(HELD_OUT_FRACTION * len(groups)))
    quotas = {split: target_count - splits.count(split) for split in missing_splits}
    vacancies = []  # One entry for each group that a held-out split still needs.
    for split, quota in quotas.items():
        vacancies += [split] * quota
    available_count = splits.count("")
    if "train" not in splits:
        available_count -= 1  # Reserve one group for training.

    # Per speaker, a seeded stack of the unassigned groups.
    stacks = defaultdict(list)
    unassigned = [index for index, split in enumerate(splits) if not split]
    for index in sorted(unassigned, key=lambda index: _hash_group(groups[index])):
        stacks[groups[index][0].speaker].append(index)
    words = [_get_single_words(group) for group in groups]
    word_counts = Counter(word for group_words in words for word in group_words)
    held_out_counts: Counter[str] = Counter()

    def compute_cost(speaker: str, split: str) -> tuple[int, ...]:
        """Prefer to lose no class, then the speaker who is rarest in `split`."""
        index = stacks[speaker][-1]
        lost_class_count = sum(word_counts[word] == 1 for word in words[index])
        counts = speaker_counts[speaker, split], held_out_counts[speaker]
        return lost_class_count, *counts, _hash_group(groups[index])

    for split in vacancies[: max(0, available_count)]:
        candidate_speakers = [name for name, stack in stacks.items() if stack]
        speaker = min(candidate_speakers, key=lambda name: compute_cost(name, split))
        index = stacks[speaker].pop()
        splits[index] = split
        speaker_counts[speaker, split] += len(groups[index])
        held_out_counts[speaker] += 1
        word_counts.subtract(words[index])
    return [split or "train" for split in splits]


def _get_single_words(group: list[Clip]) -> set[str]:
    return {clip.text for clip in group if " " not in clip.text}


def _get_group_split(group: list[Clip]) -> str:
    """Return the split that new clips of `group` join, or "" if all are new."""
    splits = {clip.split for clip in group}
    return next((split for split in SPLITS if split in splits), "")


def _hash_group(group: list[Clip]) -> int:
    return zlib.crc32(group[0].id.encode())


def find_split_overlaps(clips: pd.DataFrame) -> pd.DataFrame:
    """Find the speakers, recordings and identical videos that occur in more than one split.

    Args:
        clips: A manifest.

    Returns:
        One row per overlap, with its `kind`, its `name` and the `splits`.
    """
    tables = []
    clips = clips.assign(path=clips["recording"].where(clips["recording"] != "", clips["path"]))
    for column, (kind, _) in OVERLAP_KINDS.items():
        pairs = clips[clips[column] != ""].drop_duplicates([column, "split"])
        shared = pairs[pairs[column].duplicated(keep=False)].groupby(column)
        table = shared[["id", "split"]].agg(", ".join)
        names = table["id"] if column == "digest" else table.index
        tables.append(pd.DataFrame({"kind": kind, "name": names, "splits": table["split"]}))
    return pd.concat(tables, ignore_index=True)


def describe_split_overlaps(clips: pd.DataFrame) -> list[str]:
    """Summarize `find_split_overlaps` for the user.

    Args:
        clips: A manifest.

    Returns:
        One warning for each kind of overlap that occurs.
    """
    counts = find_split_overlaps(clips)["kind"].value_counts()
    notes = []
    for kind, effect in OVERLAP_KINDS.values():
        if count := counts.get(kind):
            subject = f"{count} {kind} is" if count == 1 else f"{count} {kind}s are"
            notes.append(f"{subject} in more than one split: {effect}.")
    return notes
