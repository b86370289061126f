"""Encode timed text as a subtitle file."""

import html

import pandas as pd

from lipread_core.utils.outputs import register_output

SUBTITLE_FORMATS = ("srt", "vtt")


def encode_subtitles(cues: pd.DataFrame, file_format: str) -> bytes:
    """Encode subtitles, and register them as this package's output, which is not a transcript.

    Args:
        cues: A row per line, with its `text`, and its `start` and `end` in seconds.
        file_format: "srt" or "vtt".

    Returns:
        The content of the file, in UTF-8.
    """
    import pysubs2

    subtitles = pysubs2.SSAFile()
    for cue in cues.itertuples():
        event = pysubs2.SSAEvent(round(1000 * cue.start), round(1000 * cue.end))
        event.plaintext = html.escape(cue.text, quote=False) if file_format == "vtt" else cue.text
        subtitles.append(event)
    content = subtitles.to_string(file_format).encode()
    register_output(content)
    return content
