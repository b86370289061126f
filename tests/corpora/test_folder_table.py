"""`prepare folder` on a table of clips."""

import unicodedata

import pandas as pd
import pytest
from folder_samples import TABLE, deterministic
from hypothesis import given
from hypothesis import strategies as st

import lipread_core as lr
from helpers import make_noise_frames, write_video
from lipread_core.corpora.folder import read_directory
from lipread_core.data.manifest import Clip, DroppedClip
from lipread_core.text.normalization import normalize_text
from lipread_core.utils.csv_io import read_table, write_table
from lipread_core.utils.errors import LipreadError

SEMICOLON_TABLE = TABLE.replace(",", ";").replace('"Bună; lume"', "Bună, lume")
DECIMAL_COMMA_TABLE = SEMICOLON_TABLE.replace("0.8;1.2", "0,8;1,2").replace("3.5", "3,5")


@pytest.fixture
def root(tmp_path, empty_home):
    """A directory with the videos of `TABLE`."""
    for name in "a.mp4", "sub/b.mp4":
        write_video(tmp_path / "corpus" / name, make_noise_frames(len(name), 100))
    return tmp_path / "corpus"


def read_rows(root, content):
    (root / "list.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return sorted(read_directory(root), key=lambda row: row.id)


def test_table_gives_words_sentences_and_whole_files(root):
    first_video = {"path": str(root / "a.mp4"), "speaker": "007", "split": "train"}
    word_timing = {"start": 0.2, "end": 1.8, "word_times": "0.600-1.000"}
    assert read_rows(root, TABLE) == [
        Clip("a.mp4@0.80", text="na", partial_transcript=True, **word_timing, **first_video),
        Clip("a.mp4@2.00", text="bună lume", start=2, end=3.5, **first_video),
        Clip("sub/b.mp4", str(root / "sub/b.mp4"), "null", speaker="bo", split="test"),
    ]
    dataset = lr.prepare("folder", root / "list.csv", cropped=True)
    assert (dataset.name, dataset.vocabulary) == ("list", ["na"])
    assert dataset.clips["speaker"].tolist() == ["007", "007", "bo"]
    assert dataset.clips["frames"].tolist() == [40, 38, 100]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + DECIMAL_COMMA_TABLE.replace("\n", "\r\n"),
        "sep=;\nMy corpus;;\n;;;;;\n" + SEMICOLON_TABLE.replace("\n", ";\n;;;;;\n"),
        TABLE.replace("path,text", " File Name ,TEXT").replace("start,", "Start (s),"),
        SEMICOLON_TABLE.replace(";", "\t").replace("sub/", "sub\\").replace("3.5", "00:00:03.5"),
        unicodedata.normalize("NFD", TABLE).replace("train", "Train "),
    ],
    ids=["decimal commas", "title and empty rows", "column names", "tabs", "decomposed"],
)
def test_spreadsheet_dialects_give_equal_rows(root, content):
    assert read_rows(root, content) == read_rows(root, TABLE)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("c.mp4,yes,,,,", "no video 'c.mp4'"),
        ("a.mp4,yes,,holdout,,", "no split 'holdout'"),
        ("a.mp4,yes,,,soon,2", "'soon' is not a time"),
        ("a.mp4,yes,,,3,2", "not after its start"),
        ('a.mp4,yes,,,1,"1,234"', "thousands"),
        ("a.mp4,yes, no,ann,train,1,2", "more cells"),
        ("sub/b.mp4,yes,,,,", "as line 4"),
    ],
)
def test_invalid_row_is_dropped_with_its_line_number(root, line, cause):
    rows = read_rows(root, f"{TABLE}\n{line}\n")
    (dropped,) = (row for row in rows if isinstance(row, DroppedClip))
    assert dropped.id == "list.csv, line 6" and cause in dropped.reason
    assert len(rows) == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE.encode("cp1250"), "UTF-8"),
        (TABLE.replace("path", "where"), "no header row"),
        (TABLE.replace("start", "start_ms"), "in seconds"),
        (TABLE.replace("speaker", "word"), "both a text and a word"),
        (TABLE.replace('lume"', "lume"), "line 3"),
    ],
    ids=["encoding", "no path column", "milliseconds", "two label columns", "open quote"],
)
def test_ambiguous_table_is_refused(root, content, cause):
    with pytest.raises(LipreadError, match=cause):
        read_rows(root, content)


def test_column_aliases_are_read_and_unknown_columns_are_logged(root, caplog):
    (clip,) = read_rows(root, "file,label,subject,partition,notes\na.mp4,Thank you,ann,eval,dark\n")
    assert (clip.text, clip.speaker, clip.split) == ("thank_you", "ann", "test")
    assert "notes are not read" in caplog.text


UNICODE_LABELS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r"))
FORMULA_LABELS = st.text("'=-@a")


@deterministic
@given(st.lists(UNICODE_LABELS | FORMULA_LABELS, min_size=1))
def test_any_label_round_trips_and_has_one_normal_form(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    write_table(path, pd.DataFrame({"count": 1, "text": labels}))
    assert read_table(path)["text"].tolist() == labels
    for label in labels:
        decomposed_label = unicodedata.normalize("NFD", label)
        assert normalize_text(decomposed_label) == normalize_text(normalize_text(label))
