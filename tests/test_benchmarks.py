import importlib

import pytest

from conftest import ROOT

BENCHMARK_NAMES = sorted(path.stem for path in (ROOT / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("name", BENCHMARK_NAMES)
def test_benchmark_imports(name, monkeypatch):
    """CI times nothing, so this is what notices a renamed import."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    assert importlib.import_module(name).__doc__
