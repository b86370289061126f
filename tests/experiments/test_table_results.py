import numpy as np
import pandas as pd
import pytest

import lipread_core as lr
from lipread_core.experiments import paper_a
from lipread_core.experiments.experiment import read_published_scores
from lipread_core.experiments.lookup import EXPERIMENTS, read_results
from lipread_core.experiments.table_results import TableResults

SEED_COUNT = 3
CLIP_COUNT = 400


def build_synthetic_table(get_accuracy, scale="laptop"):
    """Return Table I, from random predictions whose expected accuracy is `get_accuracy(row)`."""
    rng = np.random.default_rng(0)
    predictions = []
    for row in paper_a.TABLE_1.rows:
        for seed in range(SEED_COUNT):
            is_correct = rng.random(CLIP_COUNT) < get_accuracy(row)
            columns = {
                "truth": "a",
                "predicted": np.where(is_correct, "a", "b"),
                "rank": np.where(is_correct, 1, 2),
                "baseline": "b",
            }
            predictions.append(pd.DataFrame(columns).assign(row=row.key, seed=str(seed)))
    dataset = {"name": "mine", "corpus": "folder", "warnings": [], "speakers": 9}
    metadata = {
        "scale": scale,
        "seeds": SEED_COUNT,
        "changes": {},
        "hardware": ["a CPU"],
        "roles": {"ro": dataset},
    }
    histories = pd.DataFrame({"epoch": [1]})
    return TableResults(paper_a.TABLE_1, metadata, pd.concat(predictions), histories)


@pytest.mark.parametrize("name", ["a1", "a2", "b1", "b2"])
def test_experiment_defines_every_published_row(name):
    experiment = EXPERIMENTS[name]
    published_labels = read_published_scores(name)[list(experiment.label_columns)].to_numpy()
    published_keys = {", ".join(labels) for labels in published_labels}
    expected_keys = {key for key in published_keys if "Inception" not in key}
    assert expected_keys <= {row.key for row in experiment.rows}


def test_verdicts_match_simulated_effects():
    table = build_synthetic_table(
        lambda row: 0.5 + 0.2 * ("LI" in row.key) + 0.2 * ("No" in row.key)
    )
    verdicts = dict(table.verdicts[["Claim", "Verdict on mine"]].to_numpy())
    assert verdicts["Lateral inhibition helps"] == "supported"
    assert verdicts["DropBlock helps"] == "contradicted"
    assert verdicts["Without inhibition, MS-TCN beats BiGRU"] == "too close to tell"
    assert len(table.paired_tests()) == 15


def test_verdicts_are_empty_at_quick_scale():
    assert build_synthetic_table(lambda row: 0.5, "quick").verdicts.empty


def test_write_exports_csv_markdown_and_latex_and_round_trips(tmp_path):
    table = build_synthetic_table(lambda row: 0.5)
    table.write(tmp_path)

    is_correct = table.predictions.head(SEED_COUNT * CLIP_COUNT)["predicted"] == "a"
    accuracies = 100 * is_correct.to_numpy().reshape(SEED_COUNT, CLIP_COUNT).mean(axis=1)
    first_row = pd.read_csv(tmp_path / "a1.csv").iloc[0]
    assert first_row["Acc@1 published"] == "45.8 ± 6.5"
    assert first_row["Acc@1 measured"] == f"{accuracies.mean():.1f} ± {accuracies.std(ddof=1):.1f}"
    markdown = (tmp_path / "a1.md").read_text(encoding="utf-8")
    assert "mine is a substitute for LRRo" in markdown
    latex = (tmp_path / "a1.tex").read_text(encoding="utf-8")
    assert r"ResNet \& MS-TCN \& LI & Yes & 45.8 $\pm$ 6.5" in latex
    assert read_results("a1", tmp_path).frame.equals(table.frame)


@pytest.mark.parametrize(
    ("table_name", "claim", "expected"),
    [
        # Computed by hand from the papers' tables, such as ((43.5 - 44.4) + (41.6 - 42.8)) / 2.
        ("a1", "DropBlock helps", "contradict its text: -1.05, 0/2"),
        ("a2", "MS-TCN is better without inhibition", "contradict its text: -0.97, 1/3"),
        ("a2", "A second support language raises top-5", "contradict its text: -0.69, 4/8"),
        ("a1", "Lateral inhibition helps", "agree: +4.90, 2/2"),
        ("a1", "is the best model", "agree: +3.30, 5/5"),
        ("b1", "Resolution matters more than time", "agree: +9.81, 1/1"),
        ("b2", "Cross-entropy beats CTC", "agree: +2.15, 1/1"),
        ("b2", "The ResNet helps", "none published"),
    ],
)
def test_verdicts_compare_claims_with_published_scores(table_name, claim, expected):
    lines = repr(lr.shipped_results(table_name)).splitlines()
    claim_line = next(line for line in lines if claim in line)
    assert expected in claim_line
