import pytest

from lipread_core.corpora.align_files import read_align_words
from lipread_core.video.decoding import open_video_source
from lipread_core.video.motion import find_word_centre
from lipread_core.video.mouth_tracks import extract_mouth_track
from lipread_core.video.sources import FPS


def test_find_word_centre_locates_word_with_little_lip_movement(shared_directory):
    _, start, end = read_align_words(shared_directory / "corpora/grid/alignments/s1/bbil4p.align")[
        -1
    ]
    first_frame = round(start * FPS) - 2  # The clip holds the last word, then a pause.
    source = open_video_source(shared_directory / "corpora/grid/s1/bbil4p.mp4", first_frame)

    centre = find_word_centre(extract_mouth_track(source).frames)

    expected = (start + end) / 2 * FPS - first_frame
    assert centre == pytest.approx(expected, abs=4)
