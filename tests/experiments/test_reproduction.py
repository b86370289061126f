from itertools import product

import numpy as np
import pytest

import lipread_core as lr
from lipread_core.experiments import paper_a, reproduction
from lipread_core.training.trainer import Trainer


def test_paper_a_tables_have_18_configurations_with_5_seeds(drawn_dataset):
    rows = [row for row in [*paper_a.TABLE_1.rows, *paper_a.TABLE_2.rows] if "λ" not in row.key]
    planned = reproduction.plan_reproduction(paper_a.TABLE_2, rows, scale="paper", data="drawn")
    jobs = product(rows, range(planned.seed_count))
    identities = {planned.build_plan(row, seed_index).identity for row, seed_index in jobs}
    assert len(identities) == 90


def test_reproduce_marks_rows_without_support_and_reuses_runs(drawn_dataset, monkeypatch):
    table = lr.reproduce("a2", "drawn", "drawn-de", settings={"epochs": 1})
    is_measured = table.frame.set_index("Languages")["Acc@1 measured"] != "not run"
    assert set(is_measured.index[is_measured]) == {"ro", "ro & de"}
    assert "Rows with 'en' were not run" in repr(table)

    monkeypatch.setattr(Trainer, "step", None)  # Any further training would raise.
    repeated_table = lr.reproduce("a2", "drawn", "drawn-de", settings={"epochs": 1})
    assert repeated_table.frame.equals(table.frame)


@pytest.fixture
def reproduce_without_training(drawn_dataset, monkeypatch):
    """`lr.reproduce`, with one shipped run for every plan: notes depend only on the configs."""
    run = lr.load_run("drawn-words").directory
    monkeypatch.setattr(reproduction, "train_plans", lambda plans: [run] * len(plans))
    return lr.reproduce


@pytest.fixture
def mock_dataset(drawn_dataset, monkeypatch):
    """Return a function that registers a copy of `drawn` with another corpus name and size."""
    datasets = {}
    find_dataset = reproduction.find_dataset
    monkeypatch.setattr(
        reproduction, "find_dataset", lambda name: datasets.get(name) or find_dataset(name)
    )

    def register_dataset(corpus, clip_count, class_count=500, **metadata):
        dataset = lr.load_dataset(drawn_dataset.path)
        dataset.name = dataset.corpus = corpus
        overrides = {"corpus": corpus, "limit": None, **metadata}
        dataset.metadata = drawn_dataset.metadata.model_copy(update=overrides)
        row_indices = np.arange(clip_count) % len(drawn_dataset.clips)
        dataset.clips = drawn_dataset.clips[["split", "speaker", "word_times"]].iloc[row_indices]
        dataset.vocabulary = [f"word{index}" for index in range(class_count)]
        datasets[corpus] = dataset
        return corpus

    return register_dataset


@pytest.mark.parametrize(
    ("corpus", "clip_count", "options", "expected_note"),
    [
        ("lrw", 1089, {}, "lrw is a subset: 1,089 of 538,766 clips."),
        ("lrw", 530_000, {"limit": 530_000}, "530,000 clips, prepared with `limit=530000`."),
        ("lrw", 538_766, {"class_count": 10}, "lrw is a subset: 10 of 500 word classes."),
        ("folder", 100, {"limit": 100}, "100 clips, prepared with `limit=100`."),
    ],
)
def test_table_on_subset_is_not_labelled_paper_scale(
    reproduce_without_training, mock_dataset, corpus, clip_count, options, expected_note
):
    dataset_name = mock_dataset(corpus, clip_count, **options)
    table = reproduce_without_training("b2", dataset_name, scale="paper", seeds=1)
    assert "paper scale" not in repr(table)
    assert "-paper-" not in table.name
    assert expected_note in repr(table)


@pytest.mark.parametrize(
    ("corpus", "clip_count", "limit"), [("lrw", 538_000, None), ("folder", 100, 5000)]
)
def test_table_on_complete_corpus_is_labelled_paper_scale(
    reproduce_without_training, mock_dataset, corpus, clip_count, limit
):
    dataset_name = mock_dataset(corpus, clip_count, limit=limit)
    table = reproduce_without_training("b2", dataset_name, scale="paper", seeds=1)
    assert "paper scale" in table.measured_on
    assert "Departures" not in repr(table)


@pytest.mark.parametrize(("clip_count", "is_paper_scale"), [(1089, True), (100, False)])
def test_support_is_subset_only_below_paper_a_sample_size(
    reproduce_without_training, mock_dataset, clip_count, is_paper_scale
):
    target = mock_dataset("lrro", 1087, class_count=21)
    support = mock_dataset("lrw", clip_count, limit=clip_count, languages=["en"])
    table = reproduce_without_training("a2", target, support, "paper", seeds=1)
    assert ("paper scale" in table.measured_on) == is_paper_scale


def test_notes_list_architecture_departures_at_paper_scale(drawn_dataset, monkeypatch):
    run = lr.load_run("grid-sentences").directory
    monkeypatch.setattr(reproduction, "train_plans", lambda plans: [run] * len(plans))
    notes = lr.reproduce("b-fig6", "drawn", scale="paper").notes
    expected = "Departures from the paper: BatchNorm in the 3D front end, a pre-norm Transformer."
    assert expected in notes


def test_notes_omit_settings_without_effect(reproduce_without_training):
    ignored_settings = {
        "head.inhibition": False,
        "adapt.zoom": 2,
        "auto_steps": 5,
        "view.mean": 0.3,
    }
    table = reproduce_without_training("a1", "drawn", settings=ignored_settings | {"epochs": 3})
    notes = " ".join(table.notes)
    assert [key for key in ignored_settings if key in notes] == []
    assert "quick scale, epochs=3, 1 seed" in notes
    assert "epochs=12" not in notes
