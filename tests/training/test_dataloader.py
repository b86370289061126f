import lipread_core as lr
from conftest import TINY_SETTINGS
from lipread_core.checkpoints.config import load_config
from lipread_core.training.plan import TrainingPlan


def collect_words(steps):
    words = set()
    for micro_batches in steps:
        words.update(micro_batches[0].batch.texts)
    return words


def test_hardest_epochs_contain_only_words_with_highest_validation_error(drawn_dataset, tmp_path):
    reference_run = lr.load_run("drawn-words")
    predictions = reference_run.predictions.query("split == 'val'")
    is_error = predictions["truth"] != predictions["predicted"]
    error_rates = is_error.groupby(predictions["truth"]).mean()
    config = load_config("words", TINY_SETTINGS | {"hardest_epochs": 1})
    plan = TrainingPlan("words", config, drawn_dataset, hardest_of=reference_run.directory)
    # A tenth of the 21 words, rounded up, is 3.
    assert sorted(error_rates[plan.hardest_words]) == sorted(error_rates.nlargest(3))

    loader = plan.build_trainer(tmp_path).loader
    first_epoch = list(loader.iter_steps(0))
    second_epoch = list(loader.iter_steps(1))
    assert len(first_epoch) == len(second_epoch)
    assert collect_words(first_epoch) <= set(plan.hardest_words)
    assert collect_words(second_epoch) == set(drawn_dataset.vocabulary)
