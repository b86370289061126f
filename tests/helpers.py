"""Helpers that write small videos and corpora, and serve the app."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
import numpy as np
import psutil

from lipread_core.corpora.align_files import read_align_words
from lipread_core.video.decoding import open_video_source

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
ALIGN_TEXT = "0 5000 sil\n5000 15000 Sì,\n15000 25000 no\n25000 30000 sil\n"
# The recording of h264.mp4, with other codecs, frame rates, orientations and layouts.
REFERENCE_VARIANTS = [
    "anim.gif",
    "av1.mp4",
    "fps2997.mp4",
    "fps30.mp4",
    "fps60.mp4",
    "grey.mkv",
    "hevc10.mov",
    "mjpeg.avi",
    "odd.mp4",
    "rot90.mp4",
    "rot180.mp4",
    "rot270.mp4",
    "sar.mp4",
    "tilted20.mp4",
    "vfr.mp4",
    "vp8_piped_vfr.webm",
    "vp9_piped.webm",
    "vidéo 口 тест.mp4",
    "two_faces_720p.mp4",
    "../corpora/grid-as-published/s1/bbaf2n.mpg",
]


def write_video(path, frames, milliseconds=None):
    """Write a lossless video. `milliseconds` gives the frame times, by default at 25 fps."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "libx264rgb", 25, {"qp": "0", "preset": "ultrafast", "g": "25"}
        )
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.codec_context.time_base = "rgb24", Fraction(1, 1000)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image if image.ndim == 3 else np.dstack([image] * 3))
            frame.pts = 40 * index if milliseconds is None else milliseconds[index]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_noise_frames(seed, frames=30, height=16, width=32):
    return np.random.default_rng(seed).integers(0, 256, (frames, height, width), np.uint8)


def write_mouth_corpus(root, speakers=("ann", "bo", "cy", "di"), takes=2):
    for speaker_index, speaker in enumerate(speakers):
        for take in range(takes):
            video = write_video(
                root / speaker / f"take{take}.mp4", make_noise_frames([speaker_index, take])
            )
            video.with_suffix(".align").write_text(ALIGN_TEXT, encoding="utf-8")
    return root


def read_frames(path):
    return np.stack(list(open_video_source(path).iter_frames()))


def write_grid_takes(shared_directory, output_directory, word, count):
    """Write GRID sentences that end in `word`, each cut to start just before that word."""
    takes = []
    for file in sorted((shared_directory / "corpora/grid/alignments/s1").glob("*.align")):
        last_word, start, _ = read_align_words(file)[-1]
        if last_word == word and len(takes) < count:
            frames = read_frames(shared_directory / f"corpora/grid/s1/{file.stem}.mp4")
            takes.append(
                write_video(
                    output_directory / word / f"{file.stem}.mp4", frames[round(25 * start) - 2 :]
                )
            )
    return takes


@contextmanager
def serve_app(command, home_directory):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    command = [*command, f"--server.port={port}", "--server.headless=true"]
    with subprocess.Popen(
        command, cwd=home_directory, env=os.environ | {"LIPREAD_HOME": str(home_directory)}
    ) as process:
        try:
            process.url = f"http://127.0.0.1:{port}"
            for _ in range(600):
                with suppress(OSError), urllib.request.urlopen(f"{process.url}/_stcore/health"):
                    break
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


def get_listening_addresses(process):
    connections = psutil.Process(process.pid).net_connections()
    return {connection.laddr.ip for connection in connections if connection.status == "LISTEN"}


def wait_until_playing(page):
    page.wait_for_function("document.querySelector('video')?.currentTime > 0.2", timeout=120_000)
    return page.evaluate("document.querySelector('video').videoWidth")


def wait_until_idle(page):
    from playwright.sync_api import expect

    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
