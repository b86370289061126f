import zlib

from corpus_fixtures import read_drop_codes, write_files

from lipread_core.corpora.readers import READERS
from lipread_core.data.manifest import DropCode
from lipread_core.utils.csv_io import read_table


def test_prepare_grid_reads_published_layout(grid_dataset):
    clips = grid_dataset.clips.set_index("id")
    dropped = read_table(grid_dataset.path / "dropped.csv").set_index("id")
    assert clips.loc["s1/bbaf2n", "text"] == "bin blue at f two now"
    assert clips.loc["s1/bbaf2n", "word_times"].split()[1] == "1.180-1.360"
    assert clips.loc["s1/lrae3s", "frames"] == 74
    assert "No face" in clips.loc["s1/lrarzn", "warning"]
    assert "No face" in dropped.loc["s1/pbio7a", "reason"]
    assert dropped.loc["s1/pbio7a", "code"] == "no_face"
    assert len(dropped) == 6
    assert len(clips) == 20
    for name, split in clips["split"].items():
        assert split == ["test", "val", *["train"] * 8][zlib.crc32(name[-6:].encode()) % 10]


def test_read_grid_pairs_alignments_by_stem(tmp_path):
    write_files(
        tmp_path, {"s5/abc.mpg": "", "alignments/s6/abc.align": "0 9000 bin\r\n9000 9500 sp\r\n"}
    )
    write_files(tmp_path, {"__MACOSX/s5/abc.mpg": "", "s5/._abc.mpg": ""})
    (clip,) = READERS["grid"](tmp_path)
    assert (clip.id, clip.speaker, clip.text) == ("s5/abc", "s5", "bin")


def test_read_grid_drops_duplicate_and_unaligned_videos(tmp_path):
    write_files(tmp_path, {"s1/a.mpg": "", "s2/a.mpg": "", "s1/b.mpg": "", "a.align": "0 9000 bin"})
    expected = {"s2/a": DropCode.BAD_LAYOUT, "s1/b": DropCode.BAD_TRANSCRIPT}
    assert read_drop_codes("grid", tmp_path) == expected
