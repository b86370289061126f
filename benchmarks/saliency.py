"""A deletion test of each attribution method: `python benchmarks/saliency.py RUN [SPLIT]`.

For a seeded sample of 100 clips, it reports the mean drop in score when the top tenth of each map
is replaced by the still face. Maps that are computed without the model serve as baselines.
"""

import argparse
import time

import pandas as pd

import lipread_core as lr
from lipread_core.attribution.methods import METHODS
from lipread_core.attribution.sanity_checks import build_baseline_maps, compute_deletion_scores
from lipread_core.inference.samples import Sample
from lipread_core.run import Run
from lipread_core.utils.allocator import tune_allocator

CLIP_COUNT = 100
DELETED_FRACTION = 0.1
Z_95 = 1.96  # The 97.5th percentile of the standard normal distribution.


def _measure_sample(run: Run, sample: Sample) -> tuple[dict[str, float], dict[str, float]]:
    """Return the score drop of each method and baseline map, and the seconds of each method."""
    maps = {}
    durations = {}
    for method in METHODS:
        start_time = time.perf_counter()
        explanation = run.explain(sample, method=method)
        maps[method] = explanation.smoothed_attribution
        durations[method] = time.perf_counter() - start_time
    inputs = explanation.inputs  # They are the same for every method.
    maps |= build_baseline_maps(inputs)
    score_drops = {}
    for name, attribution in maps.items():
        before, after = compute_deletion_scores(inputs, attribution, [0, DELETED_FRACTION])
        score_drops[name] = before - after
    return score_drops, durations


def _summarize_drops(score_drops: pd.DataFrame, durations: pd.DataFrame) -> pd.DataFrame:
    """Compare each map with the best baseline map. Both arguments have one row per clip."""
    best_baseline = score_drops.drop(columns=list(METHODS)).mean().idxmax()
    differences = score_drops.sub(score_drops[best_baseline], axis=0)
    columns = {
        "fall": score_drops.mean(),
        f"lead over {best_baseline}": differences.mean(),
        "± (95%)": Z_95 * differences.sem(),
        "seconds": durations.median(),
    }
    return pd.DataFrame(columns)


def main() -> None:
    """Run the deletion test, and print one row per map."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("split", nargs="?", default="test")
    arguments = parser.parse_args()

    tune_allocator()
    run = lr.load_run(arguments.run)
    predictions = run.evaluate(split=arguments.split).predictions
    score_drops = []
    durations = []
    for _, row in predictions.sample(CLIP_COUNT, random_state=0).iterrows():
        clip_drops, clip_durations = _measure_sample(run, run.clip(row))
        score_drops.append(clip_drops)
        durations.append(clip_durations)
    print(_summarize_drops(pd.DataFrame(score_drops), pd.DataFrame(durations)).round(2))


if __name__ == "__main__":
    main()
