from dataclasses import replace

from lipread_core.data.manifest import get_clip
from lipread_core.data.preparation import prepare_dataset
from lipread_core.tasks.base import SEEN_IN_TRAINING


def test_training_clips_are_excluded_from_test_split(drawn_dataset, tiny_run):
    training_clip = get_clip(drawn_dataset.clips, drawn_dataset.get_split("train").index[0])
    test_clip = get_clip(drawn_dataset.clips, drawn_dataset.get_split("test").index[0])
    clips = [replace(training_clip, split="test"), test_clip]
    evaluation = tiny_run.evaluate(
        prepare_dataset("resplit", "drawn", clips, opener=drawn_dataset.opener)
    )
    assert set(evaluation.predictions["clip"]) == {test_clip.id}
    assert evaluation.excluded_clips[SEEN_IN_TRAINING] == len(training_clip.text.split())
