"""Size limits on input. An input that exceeds one is rejected as soon as its size is known."""

MAX_FRAME_SIDE_PIXELS = 8192  # The width or height of a frame, in pixels.
MAX_VIDEO_HOURS = 12  # The duration of a video file.
MAX_CLIP_MINUTES = 10  # The duration of one clip of a dataset.
MAX_ARRAY_BYTES = 2 * 10**9  # The uncompressed size of an `.npz` file of crops.
MAX_TEXT_BYTES = 500 * 10**6  # The size of a table or a transcript.
MAX_ARCHIVE_BYTES = 200 * 10**9  # The uncompressed size of an archive.
