"""Cache slow results. A key includes its files' modification stamp, so no entry becomes stale."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar

import streamlit as st

import lipread_core as lr
from lipread_core.checkpoints.lookup import find_run_directory
from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import find_dataset_directory
from lipread_core.run import Run
from lipread_core.utils.storage import get_modification_stamp

Value = TypeVar("Value")


@dataclass
class _CacheEntry:
    """A lazily computed value.

    Streamlit records the elements drawn inside a cached function and replays them on a cache hit,
    which fails for a progress bar. So only the empty entry is created inside one.
    """

    lock: Lock = field(default_factory=Lock)
    is_computed: bool = False
    value: Any = None

    def get_or_compute(self, compute: Callable[[], Value]) -> Value:
        """Call `compute` once across threads. If it raises, the next caller retries."""
        with self.lock:
            if not self.is_computed:
                self.value = compute()
                self.is_computed = True
            return self.value


@st.cache_resource(max_entries=6, show_spinner=False)
def _get_run_entry(directory: str, modification_stamp: Hashable) -> _CacheEntry:
    return _CacheEntry()


@st.cache_resource(max_entries=6, show_spinner=False)
def _get_dataset_entry(directory: str, modification_stamp: Hashable) -> _CacheEntry:
    return _CacheEntry()


@st.cache_resource(max_entries=24, show_spinner=False)
def _get_dataset_result_entry(key: str) -> _CacheEntry:
    return _CacheEntry()


@st.cache_resource(max_entries=96, show_spinner=False)
def _get_clip_result_entry(key: str) -> _CacheEntry:
    return _CacheEntry()


def load_run(name: str) -> Run:
    """Return the run called `name`. It is loaded again only if its files have changed."""
    directory = find_run_directory(name)
    entry = _get_run_entry(str(directory), get_modification_stamp(directory))
    return entry.get_or_compute(lambda: lr.load_run(str(directory)))


def load_dataset(name: str) -> Dataset:
    """Return the dataset called `name`. It is loaded again only if its files have changed."""
    directory = find_dataset_directory(name)
    entry = _get_dataset_entry(str(directory), get_modification_stamp(directory))
    return entry.get_or_compute(lambda: lr.load_dataset(str(directory)))


def get_dataset_result(key: tuple, compute: Callable[[], Value]) -> Value:
    """Cache the result of a pass over a dataset. Results for single clips never evict it.

    Args:
        key: Everything that the result depends on. Keys are compared by their `repr`.
        compute: Called on a cache miss.

    Returns:
        The result of `compute`.
    """
    return _get_dataset_result_entry(repr(key)).get_or_compute(compute)


def get_clip_result(key: tuple, compute: Callable[[], Value]) -> Value:
    """Cache a result for one clip. The arguments are those of `get_dataset_result`."""
    return _get_clip_result_entry(repr(key)).get_or_compute(compute)
