"""Uploads, webcam recordings and fine-tuning, in a browser."""

import re

import av
from playwright.sync_api import expect

from helpers import CHROMIUM_FLAGS, wait_until_idle, write_grid_takes


def test_long_upload_is_transcribed_then_read_at_marked_times(open_page, shared_directory):
    page = open_page("run=grid-words&video=Upload")
    page.locator("input[type=file]").set_input_files(shared_directory / "videos/vidéo 口 тест.mp4")
    expect(page.get_by_text("Read as “bin”")).to_be_visible()
    wait_until_idle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="SRT").click()
    assert "bin blue at f two now" in download.value.path().read_text(encoding="utf-8")
    for label, seconds in ("Start, s", "1.18"), ("End, s", "1.36"):
        wait_until_idle(page)
        page.get_by_label(label).fill(seconds)
        page.get_by_label(label).press("Enter")
    expect(page.get_by_text("Read as “blue”")).to_be_visible()


def test_uploads_show_prediction_or_error(open_page, shared_directory):
    page = open_page("run=grid-sentences&video=Upload")
    for name, expected_text in {
        "two_faces_720p.mp4": "2 faces are in view",
        "audio_only.m4a": "audio_only.m4a has no video stream",
        "rot90.mp4": "Read as “bin blue at f two now”",
        "empty.mp4": "empty.mp4 is empty",
        "trunc.mpg": "damaged or cut short",
        "browser_recording.webm": "declare that with “It shows only a mouth”",
    }.items():
        page.locator("input[type=file]").set_input_files(shared_directory / "videos" / name)
        expect(page.get_by_text(expected_text)).to_be_visible()
        wait_until_idle(page)


def test_face_widget_overrides_speaker_selection(open_page, shared_directory):
    page = open_page("run=grid-sentences&video=Upload")
    video = shared_directory / "recordings/listener_larger.mp4"
    page.locator("input[type=file]").set_input_files(video)
    expect(page.get_by_text("Read as “bin blue at f two now”")).to_be_visible()
    expect(page.get_by_text("“Face” chooses another")).to_be_visible()
    wait_until_idle(page)
    page.get_by_role("combobox", name="Face").click()
    page.get_by_role("option", name="largest").click()
    expect(page.get_by_text("hardly moves")).to_be_visible()


def test_from_uploads_to_a_trained_run_to_a_prediction(open_page, shared_directory, tmp_path):
    takes = {
        word: write_grid_takes(shared_directory, tmp_path, word, 7) for word in ("please", "again")
    }
    page = open_page("page=Teach&lesson=mine")
    for word, files in takes.items():
        wait_until_idle(page)
        page.get_by_role("textbox", name="Word").fill(word.upper())
        page.get_by_role("textbox", name="Word").press("Enter")
        expect(page.get_by_text(f"Takes of “{word.upper()}”")).to_be_visible()
        wait_until_idle(page)
        page.locator("input[type=file]").set_input_files(
            [*files[:6], shared_directory / "videos/no_face.mp4"]
        )
        expect(page.get_by_text(f"{word}: 6 takes")).to_be_visible()
        expect(page.get_by_text("No face found in no_face.mp4")).to_be_visible()
    page.get_by_role("button", name="Train").click()
    expect(page.get_by_text("You can close this tab")).to_be_visible()
    page.close()

    page = open_page("page=Teach&lesson=mine")
    expect(page.get_by_text("again: 6 takes")).to_be_visible()
    expect(page.locator(".stVegaLiteChart").first).to_be_visible()
    page.get_by_role("button", name="Try it on a file").click(timeout=180_000)
    for word, files in takes.items():
        expect(page.get_by_text("A video of a speaker")).to_be_visible()
        wait_until_idle(page)
        page.locator("input[type=file]").set_input_files(files[6])
        expect(page.get_by_text(f"Read as “{word}”")).to_be_visible()


def test_webcam_records_take_and_sentence(
    playwright, chromium_path, server, shared_directory, tmp_path
):
    with (
        av.open(shared_directory / "videos/h264.mp4") as source,
        av.open(tmp_path / "face.y4m", "w") as output,
    ):
        stream = output.add_stream("wrapped_avframe", 25, width=360, height=288)
        for frame in source.decode(video=0):
            output.mux(stream.encode(frame))
    camera_arguments = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={tmp_path / 'face.y4m'}",
    ]
    page = playwright.chromium.launch(
        executable_path=chromium_path, args=CHROMIUM_FLAGS + camera_arguments
    ).new_page()
    page.goto(f"{server.url}/?page=Teach&lesson=camera")
    page.get_by_role("textbox", name="Word").fill("bună")
    page.get_by_role("textbox", name="Word").press("Enter")
    page.get_by_role("button", name="Turn on the camera").click()
    for count in "1 take", "2 takes":
        page.get_by_role("button", name="Record", exact=True).click()
        expect(page.get_by_text(f"bună: {count}")).to_be_visible()
        wait_until_idle(page)

    page.goto(f"{server.url}/?run=grid-sentences&video=Record")
    page.get_by_role("button", name="Turn on the camera").click()
    page.get_by_role("button", name="Record", exact=True).click()
    page.wait_for_timeout(6500)  # The three-second file plays in a loop.
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(page.get_by_text(re.compile(r"Over the whole video:.*blue"))).to_be_visible()
    page.context.browser.close()
