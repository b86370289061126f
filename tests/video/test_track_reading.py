import numpy as np
import pytest

from lipread_core.video.encoding import encode_lossless
from lipread_core.video.track_reading import read_with_decord, read_with_pyav


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("read_frames", [read_with_pyav, read_with_decord])
def test_encoded_track_round_trips_exactly(tmp_path, read_frames, colour):
    if read_frames is read_with_decord:
        pytest.importorskip("decord")
    shape = (70, 96, 96, 3) if colour else (70, 96, 96)
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    path = tmp_path / "трек.mp4"

    path.write_bytes(encode_lossless(frames))

    assert np.array_equal(read_frames(path, 0, None, colour), frames)
    assert np.array_equal(read_frames(path, 47, 63, colour), frames[47:63])
