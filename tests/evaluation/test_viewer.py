"""The notebook viewer reports its errors."""

import shutil
from contextlib import suppress

import lipread_core as lr
from lipread_core.utils.errors import LipreadError


def test_viewer_shows_error_for_unprepared_clip_and_recovers(
    shared_directory, tmp_path, empty_home
):
    run = lr.load_run("grid-words")
    clip_ids = run.evaluate().predictions["clip"]
    for file in f"{clip_ids[0]}.mp4", f"alignments/{clip_ids[0]}.align":
        (tmp_path / "grid" / file).parent.mkdir(parents=True)
        shutil.copy(shared_directory / "corpora/grid" / file, tmp_path / "grid" / file)
    lr.prepare("grid", tmp_path / "grid")
    menus, sliders, image, *labels = run.viewer().children
    clip_menu, frame_slider = menus.children[0], sliders.children[0]
    expected = bytes(image.value), [label.value for label in labels]
    initial_frame = frame_slider.value
    assert all(expected)

    with suppress(LipreadError):  # A notebook discards exceptions from callbacks.
        clip_menu.value = clip_ids.index[-1]
    frame_slider.value = 0
    assert not bytes(image.value) and not labels[0].value
    assert f"{clip_ids.iloc[-1]} is not prepared" in labels[1].value

    clip_menu.value, frame_slider.value = 0, initial_frame
    assert (bytes(image.value), [label.value for label in labels]) == expected
