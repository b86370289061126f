"""Write videos whose frames show their own index, and decode them with the ffmpeg program."""

import re
import shlex
import subprocess

import numpy as np

BIT_GRID = (3, 4)  # The rows and columns of black or white blocks, one for each bit.
BLOCK_PIXELS = 16
# A beep at uneven intervals, so that a shift by whole seconds is noticed.
BEEPS = "aevalsrc='0.8*sin(2*PI*800*t)*between(mod(t+t*t/50,1),0.4,0.6)':s=48000"


def run_ffmpeg(options, *arguments, stdin=b""):
    """Run ffmpeg with the string `options`, in which each {} is one of `arguments`."""
    quoted_arguments = (shlex.quote(str(argument)) for argument in arguments)
    command = shlex.split(f"ffmpeg -hide_banner -nostats -y {options.format(*quoted_arguments)}")
    result = subprocess.run(command, input=stdin, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()[-1000:]
    return result


def encode_frames(path, frames, options, fps=25, inputs=""):
    """Encode grey (T, H, W) or RGB (T, H, W, 3) frames. `inputs` adds further inputs."""
    height, width = frames.shape[1:3]
    pixel_format = "gray" if frames.ndim == 3 else "rgb24"
    source = f"-f rawvideo -pix_fmt {pixel_format} -s {width}x{height} -framerate {fps} -i -"
    run_ffmpeg(f"{source} {inputs} -threads 1 {options} {{}}", path, stdin=frames.tobytes())
    return path


def draw_indices(indices):
    """Return grey frames (T, 48, 64) that show each index in binary."""
    bits = (np.array(indices)[:, None] >> np.arange(np.prod(BIT_GRID))) & 1
    blocks = (40 + 170 * bits).astype(np.uint8).reshape(-1, *BIT_GRID)
    return blocks.repeat(BLOCK_PIXELS, axis=1).repeat(BLOCK_PIXELS, axis=2)


def read_indices(frames):
    """Invert `draw_indices` for RGB frames."""
    centres = slice(BLOCK_PIXELS // 2, None, BLOCK_PIXELS)
    bit_values = 1 << np.arange(np.prod(BIT_GRID))
    return [int((frame[centres, centres, 1].ravel() > 125) @ bit_values) for frame in frames]


def decode_with_ffmpeg(path, has_audio):
    """Return the drawn index and the time of every frame, and the audio at 16 kHz or None."""
    audio_path = path.with_suffix(".f32")
    options = "-threads 1 -i {} -vf showinfo -fps_mode passthrough -pix_fmt rgb24 -f rawvideo -"
    if has_audio:
        options += " -af aresample=16000:async=1:min_hard_comp=0.02:first_pts=0 -f f32le {}"
    result = run_ffmpeg(options, path, audio_path)
    height, width = BLOCK_PIXELS * np.array(BIT_GRID)
    frames = np.frombuffer(result.stdout, np.uint8).reshape(-1, height, width, 3)
    times = np.array(re.findall(rb"pts_time:(\S+)", result.stderr), float)
    audio = np.fromfile(audio_path, np.float32) if has_audio else None
    return np.array(read_indices(frames)), times, audio


def read_decoder_delay(path):
    """Return the number of frames that the decoder holds back to reorder B-frames."""
    options = "-v error -select_streams v -show_entries stream=has_b_frames -of csv=p=0"
    return int(subprocess.check_output(["ffprobe", *options.split(), path])[:1])


def find_beeps(audio):
    """Return the times in seconds at which sound follows at least 0.1 s of silence."""
    loud_times = np.flatnonzero(np.abs(audio) > 0.3) / 16_000
    return loud_times[np.diff(loud_times, prepend=0) > 0.1]
