"""Several processes that train one run, and jobs that share a table's runs."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import lipread_core as lr
from conftest import TINY_SETTINGS
from lipread_core.api import reproduce_part
from lipread_core.checkpoints.weights import read_weights
from lipread_core.experiments import reproduction

CPU_OPTIONS = {"device": "cpu", "precision": "fp32"}
ADAPTATION_OPTIONS = CPU_OPTIONS | {
    "support": "drawn-en",
    "settings": TINY_SETTINGS
    | {"epochs": 2, "accumulate": 2, "adapt.width": 4, "augment.mixup": 0.2},
}
# Without randomness and batch statistics, the steps do not depend on the number of processes.
DETERMINISTIC_SETTINGS = TINY_SETTINGS | {
    "augment": {},
    "dropout": 0,
    "backs": [],
    "frame_loss": 0,
    "share_frames": False,
    "freeze_front": True,
    "optimiser": "adam",
    "batch_size": 7,
}
del DETERMINISTIC_SETTINGS["backs.0.width"]
DETERMINISTIC_OPTIONS = CPU_OPTIONS | {"settings": DETERMINISTIC_SETTINGS}


def run_torchrun(output_directory, jobs, process_count=2):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    script = [Path(__file__).with_name("torchrun_worker.py"), output_directory, json.dumps(jobs)]
    command = [sys.executable, *launcher, f"--nproc-per-node={process_count}", *script]
    return subprocess.run(command, capture_output=True, text=True, encoding="utf-8")


def read_run_weights(name):
    return read_weights(lr.load_run(name).directory)


def assert_equal_weights(weights, expected):
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)


@pytest.fixture(scope="module")
def traces(drawn_dataset, tmp_path_factory):
    """The traces of both ranks, by run name. The run "resumed" is killed once, in mid-epoch."""
    directory = tmp_path_factory.mktemp("traces")
    jobs = [
        ("uninterrupted", None, ADAPTATION_OPTIONS),
        ("two-processes", None, DETERMINISTIC_OPTIONS),
        ("resumed", 4, ADAPTATION_OPTIONS),
    ]
    killed = run_torchrun(directory, jobs)
    assert killed.returncode and (directory / "two-processes-0.pt").exists(), killed.stderr
    resumed = run_torchrun(directory, [("resumed", None, ADAPTATION_OPTIONS)])
    assert resumed.returncode == 0, resumed.stderr
    return {
        name: [torch.load(directory / f"{name}-{rank}.pt") for rank in (0, 1)]
        for name in ("uninterrupted", "resumed")
    }


def test_ranks_end_with_equal_weights(traces):
    first, second = traces["uninterrupted"]
    assert_equal_weights(first["last_weights"], second["last_weights"])
    for trace in first, second:
        assert_equal_weights(trace["best_weights"], read_run_weights("uninterrupted"))


def test_ranks_get_disjoint_examples_and_support(traces):
    first, second = traces["uninterrupted"]
    for first_examples, second_examples in zip(first["examples"], second["examples"], strict=True):
        assert set(first_examples).isdisjoint(second_examples)
    assert len(first["support_sums"]) == len(first["steps"])
    for first_sum, second_sum in zip(first["support_sums"], second["support_sums"], strict=True):
        assert first_sum != second_sum


def test_each_validation_clip_is_scored_once(traces):
    predictions = lr.evaluate("uninterrupted", split="val").predictions
    expected = predictions[["clip", "start"]].to_numpy().tolist()
    assert [trace["validation_clips"] for trace in traces["uninterrupted"]] == [expected, expected]


def test_only_main_process_writes(traces):
    assert [trace["write_count"] > 0 for trace in traces["uninterrupted"]] == [True, False]


def test_resume_matches_uninterrupted_run(traces):
    assert [trace["steps"][0] for trace in traces["resumed"]] == [4, 4]
    assert_equal_weights(read_run_weights("resumed"), read_run_weights("uninterrupted"))


def test_two_processes_match_one_process(traces, drawn_dataset):
    lr.train("words", drawn_dataset, name="one-process", **DETERMINISTIC_OPTIONS)
    names = "one-process", "two-processes"
    weights = [read_run_weights(name)["head.output.weight"] for name in names]
    assert torch.allclose(*weights, atol=1e-4)
    losses = [lr.load_run(name).history["loss"] for name in names]
    pd.testing.assert_series_equal(*losses, rtol=1e-4)


def test_support_trains_in_process_group_of_one(drawn_dataset, tmp_path):
    result = run_torchrun(tmp_path, [("group-of-one", None, ADAPTATION_OPTIONS)], process_count=1)
    assert result.returncode == 0, result.stderr
    assert lr.load_run("group-of-one").history["language_loss"].notna().all()


def test_reproduce_parts_partition_the_runs(drawn_dataset, monkeypatch):
    def collect_identities(part, part_count):
        identities = set()

        def record_plans(plans):
            identities.update(plan.identity for plan in plans)
            return [lr.load_run("drawn-words").directory] * len(plans)

        monkeypatch.setattr(reproduction, "train_plans", record_plans)
        reproduce_part("b-future", part, part_count, "drawn", seeds=2)
        return identities

    all_identities = collect_identities(1, 1)
    parts = [collect_identities(part, 3) for part in (1, 2, 3)]
    assert len(all_identities) == 16 == sum(map(len, parts))
    assert all_identities == set.union(*parts)
