import numpy as np
import pytest

from lipread_core.corpora import drawn
from lipread_core.text.visemes import spell_visemes


def test_drawn_video_depends_only_on_name():
    first, repeated, other = (
        drawn.DrawnVideo(f"ro/d0{index}/w03").render().frames for index in (1, 1, 2)
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


def test_drawn_lips_move_during_words():
    video = drawn.DrawnVideo("en/d00/s2").render()
    gap = np.linalg.norm(video.landmarks[:, 5] - video.landmarks[:, 4], axis=1)
    first, last = round(video.words[0][1] * 25), round(video.words[-1][2] * 25)
    assert gap[first:last].std() > 10 * gap[: first - 3].std()


@pytest.mark.parametrize(
    ("language", "homophenes", "other"),
    [
        ("en", "pat bat mat", "pack"),
        ("en", "b p", "m"),
        ("de", "bein mein pein", "wein"),
        ("ro", "pară bară", "țară"),
        ("it", "pane mane", "cane"),
    ],
)
def test_homophenes_have_identical_visemes(language, homophenes, other):
    (shapes,) = {tuple(spell_visemes(word, language)) for word in homophenes.split()}
    assert tuple(spell_visemes(other, language)) != shapes
