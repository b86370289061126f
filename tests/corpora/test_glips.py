import unicodedata

import pytest
from corpus_fixtures import write_files

from lipread_core.corpora.readers import READERS


@pytest.mark.parametrize(
    "name", ["größe", "gr+¦+ƒe", "gr├╢├ƒe", unicodedata.normalize("NFD", "größe")]
)
def test_read_glips_repairs_mojibake(tmp_path, name):
    stem = f"GLips/lipread_files/{name}/validation/{name}_0012-0345"
    text = "Starttime of utterance in seconds: 731.420\nDuration of utterance in seconds: 0.280\n"
    write_files(tmp_path, {f"{stem}.mp4": "", f"{stem}.m4a": "", f"{stem}.txt": text})
    (clip,) = READERS["glips"](tmp_path)
    assert (clip.text, clip.split, clip.language, clip.word_times) == (
        "größe",
        "val",
        "de",
        "0.440-0.720",
    )
