"""A clip that a model was trained on is never scored as unseen."""

import shutil

import av
import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core import LipreadError
from lipread_core.tasks.base import SEEN_IN_TRAINING

pytestmark = pytest.mark.usefixtures("empty_home")


def reencode_video(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(source) as reader, av.open(target, "w") as writer:
        stream = writer.add_stream("libx264", 25, {"crf": "28"}, width=300, height=240)
        for index, frame in enumerate(reader.decode(video=0)):
            frame = av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"))
            frame.pts = index
            writer.mux(stream.encode(frame))
        writer.mux(stream.encode())


def test_reencoded_training_videos_are_not_scored(shared_directory, tmp_path):
    run = lr.load_run("grid-words")
    grid = shared_directory / "corpora/grid"
    held_out_ids = set(run.predictions["clip"])
    names = sorted(f"s1/{path.stem}" for path in grid.glob("s1/*"))
    training_names = [name for name in names if name not in held_out_ids][::170]
    test_names = run.evaluate().predictions["clip"].unique()[:3].tolist()
    for index, name in enumerate(test_names + training_names):
        reencode_video(grid / f"{name}.mp4", tmp_path / f"reencoded/test/{index}.mp4")
        shutil.copy(grid / f"alignments/{name}.align", tmp_path / f"reencoded/test/{index}.align")
    evaluation = run.evaluate(lr.prepare("folder", tmp_path / "reencoded"))
    assert set(evaluation.predictions["clip"]) == {"test/0", "test/1", "test/2"}
    assert evaluation.excluded_clips[SEEN_IN_TRAINING] == 6 * len(training_names)


def test_shipped_runs_recognize_grid_in_its_published_encoding(shared_directory):
    dataset = lr.prepare(
        "grid", shared_directory / "corpora/grid-as-published", test="s1", val="s26"
    )
    for name in "grid-words", "grid-sentences", "grid-speaking":
        run = lr.load_run(name)
        try:
            scored_ids = set(run.evaluate(dataset).predictions["clip"])
        except LipreadError as error:
            assert "trained on all" in str(error)
            scored_ids = set()
        corpus_ids = {
            f"s1/{path.stem}" for path in (shared_directory / "corpora/grid/s1").iterdir()
        }
        assert not scored_ids & (corpus_ids - set(run.predictions["clip"]))


def test_exclusion_follows_file_content_not_file_name(tmp_path):
    root = write_mouth_corpus(tmp_path / "takes")
    dataset = lr.prepare("folder", root, cropped=True, val="cy", test="di")
    run = lr.train("words", dataset, settings=TINY_SETTINGS)
    write_video(tmp_path / "other/ann/take0.mp4", make_noise_frames(99))
    shutil.copy(root / "bo/take0.mp4", tmp_path / "other/copy.mp4")
    rows = "path,text,split,start,end\nann/take0.mp4,no,test,,\ncopy.mp4,no,test,0.8,1\n"
    (tmp_path / "other/list.csv").write_text(rows, encoding="utf-8")
    evaluation = run.evaluate(lr.prepare("folder", tmp_path / "other", cropped=True))
    assert evaluation.predictions["clip"].tolist() == ["ann/take0.mp4"]


def test_glips_notes_shared_source_recordings(tmp_path):
    for index, (split, source) in enumerate([("train", "0012"), ("val", "0013"), ("test", "0012")]):
        video = write_video(
            tmp_path / f"glips/aber/{split}/aber_{source}-{index}.mp4", make_noise_frames(index)
        )
        video.with_suffix(".txt").write_text("Duration of utterance: 0.28\n", encoding="utf-8")
    dataset = lr.prepare("glips", tmp_path / "glips", cropped=True)
    assert "1 recording is in more than one split" in repr(dataset)
