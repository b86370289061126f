from dataclasses import replace

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import make_noise_frames, write_video
from lipread_core.corpora import drawn as drawn_corpus
from lipread_core.data.preparation import prepare_dataset
from lipread_core.models.auxiliary import FRAME_LABELS
from lipread_core.tasks import get_task


def test_language_model_counts_only_training_transcripts(drawn_dataset, task_runs):
    ngram_counts = lr.load_run(task_runs["joint"].name).model.vocabulary.ngrams
    expected = sum(len(text.split()) + 1 for text in drawn_dataset.get_split("train")["text"])
    assert sum(ngram_counts.values()) == expected


def test_timing_probe_replaces_frame_loss_without_word_times(drawn_dataset):
    clips = [clip for clip in drawn_corpus.read_drawn() if clip.id in drawn_dataset.row_by_id]
    untimed_clips = [replace(clip, word_times="") for clip in clips]
    dataset = prepare_dataset("untimed", "drawn", untimed_clips, opener=drawn_corpus.open_clip)
    run = lr.train(
        "sentences", dataset, settings=TINY_SETTINGS | {"head.word_bonus": 6, "head.rescore": 0}
    )
    sample = run.clip(run.predictions.iloc[0])
    prediction = run.predict(sample)
    spans = prediction.spans
    assert FRAME_LABELS not in run.model.aux_losses
    assert spans["text"].tolist() == prediction.text.split() != []
    assert spans["start"].is_monotonic_increasing
    assert spans["end"].max() <= len(sample.track) / 25


def test_long_sentence_is_divided_at_pause(tmp_path):
    write_video(tmp_path / "talk.mp4", make_noise_frames(0, 100))
    alignment = "5000 20000 one\n20000 35000 two\n55000 70000 three\n72000 95000 four"
    (tmp_path / "talk.align").write_text(alignment, encoding="utf-8")
    dataset = lr.prepare("folder", tmp_path, name="divided", cropped=True)
    examples = get_task("sentences").build_examples(dataset, "all", max_frames=60, classes=())
    actual = [(example.first_frame, example.frame_count, example.text) for example in examples]
    assert actual == [(0, 45, "one two"), (45, 55, "three four")]
