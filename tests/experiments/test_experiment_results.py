import json
import subprocess
import sys

import pytest

import lipread_core as lr
from lipread_core.experiments.lookup import EXPERIMENTS, SHIPPED_RESULTS_DIRECTORY, read_results
from lipread_core.experiments.table_results import TableResults


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_shipped_results_use_and_describe_real_video(name):
    results = lr.shipped_results(name)
    assert results.metadata["scale"] == "laptop"
    assert "drawn" not in results.measured_on
    if isinstance(results, TableResults):
        assert results.metadata["seeds"] >= 3
    expected = "is a substitute for" if results.experiment.is_published else "measures none"
    assert expected in repr(results)


def test_results_without_stored_sizes_and_departures_are_described(tmp_path):
    lr.shipped_results("b2").write(tmp_path)
    metadata = json.loads((SHIPPED_RESULTS_DIRECTORY / "b2/about.json").read_bytes())
    metadata.pop("departures", None)
    metadata["roles"]["en"] |= {"name": "lrw", "corpus": "lrw"}
    metadata |= {"scale": "paper", "changes": {"optimiser": "muon", "adapt.width": 8}}
    (tmp_path / "about.json").write_text(json.dumps(metadata), encoding="utf-8")
    text = repr(read_results("b2", tmp_path))
    assert "paper scale" not in text
    assert "lrw is a subset: 99 of 25,000 test clips." in text
    assert "Departures from the paper: optimiser=muon." in text
    assert "adapt" not in text


@pytest.mark.parametrize(
    ("name", "present", "absent"),
    [
        ("a1", ["view.remove_still=1", "epochs=30"], ["adapt.", "muon", "head.inhibition"]),
        ("a2", ["adapt.width=48"], ["adapt.strength"]),
        ("b1", ["betas=[0.9,0.999]"], ["muon", "pre-norm"]),
        ("b-rates", ["batch_size=8"], ["learning_rate", "epochs"]),
        ("b2", ["optimiser=muon", "boundaries=true"], ["BatchNorm", "pre-norm", "view.marks"]),
        ("b-fig6", ["optimiser=muon", "BatchNorm", "pre-norm"], ["head.ctc", "frame_loss"]),
    ],
)
def test_shipped_notes_list_departures(name, present, absent):
    notes = " ".join(lr.shipped_results(name).notes)
    assert [text for text in present if text not in notes] == []
    assert [text for text in absent if text in notes] == []


def test_showing_shipped_results_does_not_import_torch():
    script = (
        "import sys, lipread_core as lr\n"
        f"notes = [lr.shipped_results(name).notes for name in {list(EXPERIMENTS)}]\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
