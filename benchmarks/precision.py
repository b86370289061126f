"""The accuracy of bf16 against fp32 inference at Paper A's size: `python benchmarks/precision.py`.

One epoch on GRID with the `words` recipe gives a model with low confidence. That is the hard case,
because small rounding errors can change its predictions.
"""

import lipread_core as lr
from lipread_core.checkpoints.config import load_config
from lipread_core.evaluation.scoring import evaluate_model

TRAINING_OVERRIDES = {"epochs": 1, "batch_size": 4, "optimiser": "adamw", "learning_rate": 5e-4}


def main() -> None:
    """Train the model, and score it in the default precision and in fp32."""
    paper_config = load_config("paper-a-mstcn").model_dump()
    architecture = {key: paper_config[key] for key in ("view", "front", "backs")}
    dataset = lr.load_dataset("grid")
    run = lr.train("words", dataset, name="paper-size", settings=architecture | TRAINING_OVERRIDES)
    default_predictions = run.evaluate().predictions
    # `run.evaluate` would return the stored predictions, whatever the precision.
    fp32_model = lr.load_run(run.path, precision="fp32").model
    fp32_predictions = evaluate_model(run.directory, fp32_model, dataset, "test").predictions

    for label, table in (run.metadata.hardware, default_predictions), ("fp32", fp32_predictions):
        accuracy = (table["truth"] == table["predicted"]).mean()
        print(f"{label}: {accuracy:.1%} of {len(table)} words")
    changed_count = (default_predictions["predicted"] != fp32_predictions["predicted"]).sum()
    print(f"{changed_count} answers differ")


if __name__ == "__main__":
    main()
