import pytest
from corpus_fixtures import read_drop_codes, write_files

import lipread_core as lr
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core.corpora.datasets import PrepareOptions, prepare_corpus, read_rows
from lipread_core.corpora.readers import READERS
from lipread_core.data.manifest import Clip, DropCode


def test_prepare_accepts_corpus_added_to_readers(tmp_path, empty_home, monkeypatch):
    def read_custom(root, language):
        for video in sorted(root.glob("*.mp4")):
            yield Clip(video.stem, str(video), f"{language}{video.stem}", cropped=True)

    write_video(tmp_path / "custom/a.mp4", make_noise_frames(0))
    monkeypatch.setitem(READERS, "custom", read_custom)
    dataset = lr.prepare("custom", tmp_path / "custom", language="it")
    assert (dataset.name, dataset.vocabulary) == ("custom", ["ita"])


@pytest.mark.parametrize("corpus", ["folder", "drawn"])
def test_read_rows_calls_registered_reader(tmp_path, empty_home, monkeypatch, corpus):
    expected = [Clip("a", "a.mp4")]
    monkeypatch.setitem(READERS, corpus, lambda: expected)
    rows, _ = read_rows(corpus, tmp_path, PrepareOptions())
    assert rows == expected


def test_prepare_corpus_does_not_read_directory_if_rows_are_given(
    tmp_path, empty_home, monkeypatch
):
    root = write_mouth_corpus(tmp_path / "takes", takes=1)
    options = PrepareOptions(cropped=True)
    rows, default_name = read_rows("folder", root, options)
    monkeypatch.delitem(READERS, "folder")
    dataset = prepare_corpus("folder", root, None, options, rows=rows)
    assert (dataset.name, len(dataset.clips)) == (default_name, 4)


def test_read_table_assigns_drop_codes(tmp_path):
    table = "path,text,start\nabsent.mp4,yes,\na.mp4,yes,soon\n"
    write_files(tmp_path, {"a.mp4": "", "list.csv": table})
    expected = {"list.csv, line 2": DropCode.MISSING_VIDEO, "list.csv, line 3": DropCode.BAD_ROW}
    assert read_drop_codes("folder", tmp_path) == expected


def test_read_tree_assigns_drop_codes(tmp_path):
    write_files(tmp_path, dict.fromkeys(["yes/a.avi", "yes/a.mp4", "yes/b.qqq", "yes/c/0.png"], ""))
    assert read_drop_codes("folder", tmp_path) == {
        "yes/a": DropCode.BAD_LAYOUT,
        "yes/b.qqq": DropCode.NOT_A_CLIP,
        "yes/c": DropCode.NOT_A_CLIP,
    }
