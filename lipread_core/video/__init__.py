"""Video and audio decoding, face tracking, mouth cropping and H.264 encoding."""
