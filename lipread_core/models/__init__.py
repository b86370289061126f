"""A model is a frontend, any number of backends, and a head.

Shapes use B for clips, N for sequences or images, T for frames, C for channels, H and W for height
and width, and D for features. `lengths` holds the frame count of each sequence, (B,), and is None
if no sequence is padded.
"""
