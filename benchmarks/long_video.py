"""Time and memory against video length: `python benchmarks/long_video.py RUN [MINUTES...]`.

The video concatenates GRID's validation sentences, at 720p and 30 frames per second.
"""

import argparse
import json
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import jiwer

import lipread_core as lr
from lipread_core.video.decoding import open_video_source
from lipread_core.video.sources import FPS
from measurement import measure_process

OUTPUT_FPS = 30
WIDTH_PIXELS = 1280
HEIGHT_PIXELS = 720
BORDER_PIXELS = 190  # On the left and the right, to keep GRID's 5:4 aspect ratio.
SENTENCE_SECONDS = 3
SENTENCES_PER_MINUTE = 60 // SENTENCE_SECONDS


def _concatenate_sentences(source_paths: list[str], output_path: Path) -> None:
    scaled_size = (WIDTH_PIXELS - 2 * BORDER_PIXELS, HEIGHT_PIXELS)
    with av.open(output_path, "w") as container:
        stream = container.add_stream(
            "libx264", OUTPUT_FPS, {"preset": "veryfast"}, width=WIDTH_PIXELS, height=HEIGHT_PIXELS
        )
        for source_path in source_paths:
            frames = list(open_video_source(Path(source_path)).iter_frames())
            for output_index in range(SENTENCE_SECONDS * OUTPUT_FPS):
                source_index = min(round(output_index * FPS / OUTPUT_FPS), len(frames) - 1)
                frame = cv2.resize(frames[source_index], scaled_size)
                frame = cv2.copyMakeBorder(
                    frame, 0, 0, BORDER_PIXELS, BORDER_PIXELS, cv2.BORDER_REPLICATE
                )
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())


def _repeat_video(minute_path: Path, output_path: Path, minute_count: int) -> None:
    """Repeat a one-minute video without re-encoding it."""
    with av.open(minute_path) as source, av.open(output_path, "w") as container:
        input_stream = source.streams.video[0]
        output_stream = container.add_stream_from_template(input_stream)
        for minute_index in range(minute_count):
            source.seek(0)
            for packet in source.demux(input_stream):
                if packet.dts is None:  # The demuxer ends with an empty packet.
                    continue
                offset = round(60 * minute_index / packet.time_base)
                packet.pts += offset
                packet.dts += offset
                packet.stream = output_stream
                container.mux(packet)


def _benchmark_length(
    run_name: str, minute_path: Path, sentences: list[str], minute_count: int
) -> None:
    video_path = minute_path.with_name("long.mp4")
    output_path = minute_path.with_name("prediction.json")
    _repeat_video(minute_path, video_path, minute_count)
    arguments = ["predict", run_name, video_path, "--out", output_path, "--overwrite"]
    seconds, peak_bytes = measure_process([sys.executable, "-m", "lipread_core", *arguments])
    reference = " ".join(islice(cycle(sentences), SENTENCES_PER_MINUTE * minute_count))
    word_error_rate = jiwer.wer(reference, json.loads(output_path.read_bytes())["text"])
    print(
        f"{minute_count} min: {seconds:.0f} s ({60 * minute_count / seconds:.1f}× real time), "
        f"{peak_bytes / 1e6:.0f} MB, word error {word_error_rate:.1%}"
    )


def main() -> None:
    """Run `lipread predict` on a video of each length."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("minutes", nargs="*", type=int, default=[1, 10])
    arguments = parser.parse_args()

    clips = lr.load_dataset("grid").get_split("val").head(SENTENCES_PER_MINUTE)
    with tempfile.TemporaryDirectory() as directory:
        minute_path = Path(directory, "minute.mp4")
        _concatenate_sentences(clips["path"].tolist(), minute_path)
        for minute_count in arguments.minutes:
            _benchmark_length(arguments.run, minute_path, clips["text"].tolist(), minute_count)


if __name__ == "__main__":
    main()
