"""A sweep reuses a finished run unless its training code changed or `overwrite` is set."""

import os
import shutil
import subprocess
import sys

import lipread_core as lr
from conftest import ROOT, TINY_SETTINGS
from helpers import write_mouth_corpus

SWEEP_SCRIPT = f"""
import sys
from pathlib import Path
import lipread_core as lr

def run_sweep():
    (name,) = lr.sweep("words", "takes", {{"a": {TINY_SETTINGS}}}, seeds=1)["runs"]["a"]
    run = lr.load_run(name)
    print(name, (run.path / "run.json").stat().st_mtime_ns, run.history["loss"][0])

def edit_source(name, old, new):
    path = Path(lr.__file__).parent / name
    source = path.read_text("utf-8")
    assert old in source, (name, old)
    path.write_text(source.replace(old, new), "utf-8")

run_sweep()
edit_source("evaluation/plots.py", "#3572b0", "#000000")
edit_source("models/backends/tcn.py", "Temporal convolutional", "Some")
run_sweep()
edit_source("models/backends/tcn.py", "y + self.shortcut(x)", "y + 9 * self.shortcut(x)")
run_sweep()
"""


def test_sweep_retrains_after_model_edit_and_not_after_plot_edit(tmp_path, empty_home):
    lr.prepare("folder", write_mouth_corpus(tmp_path / "takes", takes=1), cropped=True)
    shutil.copytree(ROOT / "lipread_core", tmp_path / "code/lipread_core")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "code")}
    output = subprocess.check_output(
        [sys.executable, "-c", SWEEP_SCRIPT], cwd=tmp_path, env=environment
    )
    first, after_plot_edit, after_model_edit = (line.split() for line in output.splitlines())
    assert first == after_plot_edit
    assert first[-1] != after_model_edit[-1]


def test_overwrite_retrains_sweep_and_table(drawn_dataset):
    def get_write_times(run_names):
        return [(lr.load_run(name).path / "run.json").stat().st_mtime_ns for name in run_names]

    def run_sweep(**options):
        return lr.sweep("words", drawn_dataset, {"a": TINY_SETTINGS}, seeds=1, **options)["runs"][
            "a"
        ]

    def run_table(**options):
        return lr.reproduce("b1", "drawn", settings={"epochs": 1}, **options).runs["Base, None"]

    for train_runs in run_sweep, run_table:
        before = get_write_times(train_runs())
        after = get_write_times(train_runs(overwrite=True))
        assert before < after == get_write_times(train_runs())
