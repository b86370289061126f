import av
import cv2
import numpy as np
import pytest

from ffmpeg_helpers import draw_indices, encode_frames, run_ffmpeg
from helpers import read_frames
from lipread_core.video.decoding import open_video_source

pytestmark = pytest.mark.usefixtures("ffmpeg_binary")


def read_first_frame(path):
    return next(open_video_source(path).iter_lazy_frames())


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_matrix_is_applied_as_in_ffmpeg(tmp_path, degrees, is_mirrored):
    path = tmp_path / "video.mp4"
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48)
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(draw_indices([19])[0], "gray")))
        container.mux(stream.encode())
    png = run_ffmpeg("-i {} -c:v png -f image2pipe -", path).stdout
    expected = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) > 125

    frame = read_first_frame(path)

    assert np.array_equal(frame.to_rgb()[..., 1] > 125, expected)
    assert np.array_equal(frame.to_luma() > 125, expected)


@pytest.mark.parametrize("colour_range", ["limited", "full"])
@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084", "bt709"])
def test_ten_bit_video_returns_original_tones(tmp_path, transfer, colour_range):
    colours = np.array([[20, 20, 20], [90, 90, 90], [200, 150, 120], [60, 120, 190]], np.uint8)
    image = colours[None].repeat(16, axis=0).repeat(16, axis=1)
    gamut = "p=bt709:m=bt709" if transfer == "bt709" else "p=bt2020:m=bt2020nc"
    conversion = f"zscale=tin=bt709:pin=bt709:t={transfer}:{gamut}:r={colour_range}:npl=203"
    options = f"-vf format=gbrp,{conversion},format=yuv420p10le -c:v libx264 -qp 0"

    frame = read_first_frame(encode_frames(tmp_path / "video.mp4", image[None], options))

    assert frame.to_rgb()[8, 8::16] == pytest.approx(colours.astype(int), abs=4)
    assert frame.to_luma()[8, 8::16].argsort().tolist() == [0, 1, 3, 2]


@pytest.mark.parametrize("thread_count", [0, 1])
@pytest.mark.parametrize(
    "second_geometry", ["scale=192:144", "pad=160:72:32:0", "pad=128:72:16:0,scale=96:72"]
)
def test_change_of_geometry_keeps_frame_size_and_shapes(tmp_path, second_geometry, thread_count):
    image = cv2.circle(np.zeros((72, 96), np.uint8), (48, 36), 20, 255, cv2.FILLED)
    frames = np.stack([image] * 60)
    part_paths = [
        encode_frames(
            tmp_path / f"{index}.ts",
            frames,
            f"-vf setsar=1,{geometry} -c:v libx264 -g 10 -pix_fmt yuv420p",
        )
        for index, geometry in enumerate(["null", second_geometry])
    ]
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(part_path.read_bytes() for part_path in part_paths))

    lazy_frames = list(open_video_source(path, thread_count=thread_count).iter_lazy_frames())

    assert len(lazy_frames) == 120
    for frame in lazy_frames:
        for grey in frame.to_rgb()[..., 1], frame.to_luma():
            left, top, width, height = cv2.boundingRect((grey > 125).astype(np.uint8))
            assert grey.shape == (72, 96)
            assert width == pytest.approx(height, abs=1)
            assert (left + width / 2, top + height / 2) == pytest.approx((48.5, 36.5), abs=1)
    assert np.array_equal(list(open_video_source(path, 90).iter_frames()), read_frames(path)[90:])
