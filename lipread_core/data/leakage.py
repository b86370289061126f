"""Recognize the clips that a model was trained on, also after copying, cutting or re-encoding."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from lipread_core.data.dataset import Dataset
from lipread_core.data.preparation import read_split_history
from lipread_core.data.track_extraction import compute_digest
from lipread_core.utils.errors import LipreadError
from lipread_core.video.crops import Crop
from lipread_core.video.signatures import match_signatures
from lipread_core.video.sources import FPS

IDENTITY_TYPES = {
    "corpus": str,  # A public corpus, in which `id` names one recording; "" for a user's data.
    "id": str,
    "speaker": str,
    "text_hash": str,  # Of a transcript of several words; "" for one word.
    "file_id": str,
    "start": float,
    "end": float,
    "signature": str,  # Hexadecimal.
}
# Two clips of one file match if their overlap exceeds this fraction of the shorter clip.
MIN_OVERLAP_FRACTION = 0.5
# The cosine between the motion of a clip and of its re-encoded copy is above 0.8, or 0.7 after
# heavy compression. Between different clips of one speaker it rarely reaches 0.7.
MIN_COSINE = 0.8
MIN_COSINE_WITH_SAME_SENTENCE = 0.65
MAX_FRAME_DIFFERENCE = 3  # Re-encoding can add or drop frames at the ends.


def _build_empty_identities() -> pd.DataFrame:
    return pd.DataFrame(columns=list(IDENTITY_TYPES)).astype(IDENTITY_TYPES)


@dataclass(frozen=True)
class TrainingRecord:
    """The clips that a model, or any model that it was initialized from, was trained on.

    Attributes:
        digests: The hash of each track's pixels.
        identities: A row per clip, with the columns of `IDENTITY_TYPES`. Empty for a run that
            version 0.1.0 stored.
    """

    digests: frozenset[str] = frozenset()
    identities: pd.DataFrame = field(default_factory=_build_empty_identities)

    def add_dataset(self, dataset: Dataset, split: str = "train") -> Self:
        """Extend the record with one split of a dataset.

        Args:
            dataset: The dataset.
            split: The split that the model is trained on.

        Returns:
            A new record. This one is unchanged.
        """
        clips = dataset.get_split(split)
        identities = pd.concat([self.identities, _identify_clips(dataset, clips)])
        return type(self)(self.digests | set(clips["digest"]), identities.drop_duplicates())

    def find_rows(self, dataset: Dataset, split: str) -> set[int]:
        """Find the clips of a split that show video from this record.

        Args:
            dataset: The dataset to check.
            split: The split to check.

        Returns:
            The manifest row indices of those clips.
        """
        clips = dataset.get_split(split)
        rows = set(clips.index[clips["digest"].isin(self.digests)])
        # Clips from a run of format 1 have no identities, and its digests are of its own crop.
        if len(self.digests) > len(self.identities) and dataset.crop.follow_head:
            rows |= _find_format_1_tracks(dataset, split, self.digests)
        if self.identities.empty or clips.empty:
            return rows
        candidates = _identify_clips(dataset, clips)
        corpus = candidates["corpus"].iloc[0]
        is_same_corpus = (self.identities["corpus"] == corpus) & bool(corpus)
        trained_ids = self.identities["id"][is_same_corpus]
        rows.update(candidates.index[candidates["id"].isin(trained_ids)])
        other_corpora = self.identities[~is_same_corpus]
        return (
            rows
            | _find_overlaps(candidates, other_corpora)
            | _find_reencoded(candidates, other_corpora)
        )


def _find_format_1_tracks(dataset: Dataset, split: str, digests: frozenset[str]) -> set[int]:
    """Return the rows whose track had one of `digests` before the crop followed the head."""
    clips = dataset.get_split(split)
    history = read_split_history(dataset.path)
    trained_ids = {assignment.id for assignment in history if assignment.digest in digests}
    rows = set(clips.index[clips["id"].isin(trained_ids)])
    if split in ("val", "test"):  # Scoring that run extracts these tracks anyway.
        for row in clips.index:
            with suppress(LipreadError):  # The source has moved.
                if compute_digest(dataset.read_track(row, crop=Crop(follow_head=False))) in digests:
                    rows.add(row)
    return rows


def _identify_clips(dataset: Dataset, clips: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `IDENTITY_TYPES` for `clips`, which are rows of `dataset`."""
    summaries = dataset.read_summaries(clips.index)
    corpus = dataset.corpus.removesuffix("-pretrain").removesuffix("-speaking")
    identities = clips.assign(
        corpus="" if corpus == "folder" else corpus,
        text_hash=[_hash_sentence(text) for text in clips["text"].tolist()],
        file_id=[summary.file_id for summary in summaries],
        end=(clips["start"] + clips["frames"] / FPS).round(3),
        signature=[summary.signature.hex() for summary in summaries],
    )
    return identities[list(IDENTITY_TYPES)]


def _hash_sentence(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8] if " " in text else ""


def _find_overlaps(candidates: pd.DataFrame, trained: pd.DataFrame) -> set[int]:
    """Return the candidates that were mostly cut from the same part of the same file."""
    columns = ["file_id", "start", "end"]
    candidate_spans = candidates.loc[candidates["file_id"] != "", columns].reset_index(names="row")
    pairs = candidate_spans.merge(
        trained[columns].drop_duplicates(), on="file_id", suffixes=("", "_train")
    )
    start = np.maximum(pairs["start"], pairs["start_train"])
    end = np.minimum(pairs["end"], pairs["end_train"])
    shorter_duration = np.minimum(
        pairs["end"] - pairs["start"], pairs["end_train"] - pairs["start_train"]
    )
    return set(pairs["row"][end - start > MIN_OVERLAP_FRACTION * shorter_duration])


def _find_reencoded(candidates: pd.DataFrame, trained: pd.DataFrame) -> set[int]:
    """Return the candidates with the length and the motion of a training clip."""
    candidates = candidates[candidates["signature"] != ""]
    trained = trained[trained["signature"] != ""]
    trained_lengths = _count_frames(trained)
    rows: set[int] = set()
    for length, queries in candidates.groupby(_count_frames(candidates)):
        references = trained[(trained_lengths - length).abs() <= MAX_FRAME_DIFFERENCE]
        rows |= _match_clips(queries, references, MIN_COSINE)
        sentence_hashes = set(queries["text_hash"]) - {""}
        repeated_sentences = references[references["text_hash"].isin(sentence_hashes)]
        for text_hash, same_sentence in repeated_sentences.groupby("text_hash"):
            same_queries = queries[queries["text_hash"] == text_hash]
            rows |= _match_clips(same_queries, same_sentence, MIN_COSINE_WITH_SAME_SENTENCE)
    return rows


def _match_clips(queries: pd.DataFrame, references: pd.DataFrame, min_cosine: float) -> set[int]:
    is_match = match_signatures(
        _parse_signatures(queries), _parse_signatures(references), min_cosine
    )
    return set(queries.index[is_match])


def _count_frames(identities: pd.DataFrame) -> pd.Series:
    return (FPS * (identities["end"] - identities["start"])).round()


def _parse_signatures(identities: pd.DataFrame) -> list[bytes]:
    return [bytes.fromhex(signature) for signature in identities["signature"].tolist()]
