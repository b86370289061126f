import numpy as np
import pytest

import lipread_core as lr
from lipread_core.corpora.align_files import read_align_words


def test_stored_batched_and_single_predictions_agree(drawn_dataset, tiny_run, task_runs):
    for run in tiny_run, *task_runs.values():
        recomputed = run.evaluate(split="all").predictions.query("split != 'train'")
        matches = run.predictions.merge(recomputed, on=["clip", "start", "predicted"])
        assert len(matches) == len(run.predictions)
        assert np.allclose(matches["confidence_x"], matches["confidence_y"], atol=2e-4)
        row = run.predictions.iloc[-1]
        assert run.predict(run.clip(row)).confidence == pytest.approx(row["confidence"], abs=2e-4)


def test_shipped_sentence_model_matches_alignment_despite_misleading_file_name(
    shared_directory, tmp_path
):
    video = tmp_path / "pwwz9s.mp4"  # GRID's name for a different sentence.
    video.write_bytes((shared_directory / "videos/h264.mp4").read_bytes())
    spans = lr.predict("grid-sentences", video).spans
    reference = read_align_words(shared_directory / "corpora/grid/alignments/s1/bbaf2n.align")
    expected_times = np.array([(start, end) for _, start, end in reference])
    assert spans["text"].tolist() == [word for word, _, _ in reference]
    assert spans[["start", "end"]].to_numpy() == pytest.approx(expected_times, abs=0.1)
    assert spans["confidence"].between(0.5, 1).all()
