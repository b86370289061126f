import unicodedata

import pytest

from helpers import ALIGN_TEXT
from lipread_core.corpora.align_files import read_align
from lipread_core.utils.errors import LipreadError


@pytest.mark.parametrize(
    "text",
    [
        ALIGN_TEXT,
        "\ufeff" + ALIGN_TEXT.replace("\n", "\r\n"),
        ALIGN_TEXT.replace(" ", "\t").replace("\n", " \n\n"),
        unicodedata.normalize("NFD", ALIGN_TEXT.upper()).rstrip(),
        "".join(reversed(ALIGN_TEXT.splitlines(keepends=True))),
    ],
)
def test_read_align_accepts_encoding_and_whitespace_variants(tmp_path, text):
    path = tmp_path / "a.align"
    path.write_bytes(text.encode())
    assert read_align(path) == ("sì no", "0.200-0.600 0.600-1.000")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"0 5000 sil\n0.2 0.6 yes\n", "line 2"),
        (b"200 600 yes\n600 1000 no\n", "1/25,000"),
        (b"9000 5000 yes\n", "ends before"),
        (b"0 9000 sil\n", "no words"),
        (ALIGN_TEXT.encode("utf-16"), "UTF-8"),
    ],
)
def test_read_align_raises_on_invalid_file(tmp_path, content, expected_message):
    path = tmp_path / "a.align"
    path.write_bytes(content)
    with pytest.raises(LipreadError, match=expected_message):
        read_align(path)
