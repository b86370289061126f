"""A take is stored once, under the word that was typed when it was uploaded or recorded."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import av
import pandas as pd
import psutil
from playwright.sync_api import expect

from helpers import CHROMIUM_FLAGS, wait_until_idle, write_grid_takes
from lipread_core.training.takes import TakeCollection
from lipread_core.utils.csv_io import write_table
from lipread_core.utils.locks import acquire_write_lock


def type_word(page, word):
    page.get_by_role("textbox", name="Word").fill(word)
    page.get_by_role("textbox", name="Word").press("Enter")
    expect(page.get_by_text(f"Takes of “{word}”")).to_be_visible()


def read_takes(server, collection_name):
    home = psutil.Process(server.pid).environ()["LIPREAD_HOME"]
    return pd.read_csv(f"{home}/takes/{collection_name}/takes.csv")


def test_concurrent_adds_store_video_once(shared_directory, empty_home):
    files = [((shared_directory / "videos/h264.mp4").read_bytes(), "take.mp4")]
    with ThreadPoolExecutor(2) as pool:
        errors = list(
            pool.map(lambda word: TakeCollection("race").add_takes(word, files), ["yes", "no"])
        )
    assert len(TakeCollection("race").takes) == 1
    assert sorted(map(len, errors)) == [0, 1]


def test_add_rejects_copy_with_other_suffix(shared_directory, empty_home):
    video = (shared_directory / "videos/h264.mp4").read_bytes()
    collection = TakeCollection("copies")
    assert collection.add_takes("yes", [(video, "take.mp4")]) == []
    assert collection.add_takes("no", [(video, "take.mov")]) == [
        "take.mov is already a take of 'yes'."
    ]


def test_add_rejects_video_without_face(shared_directory, empty_home):
    collection = TakeCollection("faces")
    (error,) = collection.add_takes(
        "yes", [((shared_directory / "videos/no_face.mp4").read_bytes(), "wall.mp4")]
    )
    assert error.startswith("No face found in wall.mp4") and "cropped" not in error
    assert not list(collection.directory.glob("*.mp4"))


def test_add_reports_original_filename(empty_home):
    (error,) = TakeCollection("empty").add_takes("yes", [(b"", "take.mp4")])
    assert "take.mp4 is empty" in error


def test_failure_message_names_parameters_not_flags(empty_home):
    collection = TakeCollection("busy")
    filenames = [f"{index}.mp4" for index in range(6)]
    write_table(collection.table_path, pd.DataFrame({"path": filenames, "text": ["yes", "no"] * 3}))
    for filename in filenames:
        (collection.directory / filename).touch()
    with acquire_write_lock(empty_home / "datasets/busy"):
        collection.start_training("grid-words")
        while collection.is_training:
            time.sleep(0.1)
    assert collection.failure_message.endswith("wait for it, or choose another `name`.")


def test_uploads_keep_word_typed_at_selection(open_page, server, shared_directory, tmp_path):
    files = write_grid_takes(shared_directory, tmp_path, "please", 6)
    expected_words = ["one", "two", "two", "two", "three", 'și/"sau"x']
    page = open_page("page=Teach&lesson=uploads")
    type_word(page, "one")

    # Type the next word while the upload is still in progress.
    held_requests = []
    page.route("**/upload_file/**", lambda route: held_requests.append(route), times=1)
    with page.expect_request("**/upload_file/**"):
        page.locator("input[type=file]").set_input_files(files[0])
    type_word(page, "two")
    held_requests[0].continue_()
    expect(page.get_by_text(": 1 take")).to_be_visible()
    assert read_takes(server, "uploads")["text"].tolist() == ["one"]

    # Type the next word while the files are being added.
    wait_until_idle(page)
    page.locator("input[type=file]").set_input_files(files[1:4])
    expect(page.get_by_text("Finding the mouth")).to_be_visible()
    type_word(page, "unused")

    # Select a file without confirming the word with Enter, then drop one.
    page.get_by_role("textbox", name="Word").fill(expected_words[4])
    page.locator("input[type=file]").set_input_files(files[4])
    page.get_by_role("textbox", name="Word").fill(expected_words[5])
    dropzone = page.get_by_test_id("stFileUploaderDropzone").bounding_box()
    drag = {"items": [], "files": [str(files[5])], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for event_type in "dragEnter", "dragOver", "drop":
        event = {"type": event_type, "x": dropzone["x"] + 8, "y": dropzone["y"] + 8, "data": drag}
        session.send("Input.dispatchDragEvent", event)
    expect(page.get_by_test_id("stExpander")).to_have_count(4)
    wait_until_idle(page)

    names = [f"{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}.mp4" for file in files]
    actual = read_takes(server, "uploads")[["path", "text"]].itertuples(index=False, name=None)
    assert sorted(actual) == sorted(zip(names, expected_words, strict=True))
    assert not page.get_by_test_id("stAlertContentError").count()


def test_recording_keeps_word_typed_at_start(
    playwright, chromium_path, server, shared_directory, tmp_path
):
    camera_file = tmp_path / "face.y4m"
    with (
        av.open(shared_directory / "videos/h264.mp4") as source,
        av.open(camera_file, "w") as output,
    ):
        stream = output.add_stream("wrapped_avframe", 25, width=360, height=288)
        for frame in source.decode(video=0):
            output.mux(stream.encode(frame))
    arguments = [
        *CHROMIUM_FLAGS,
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera_file}",
    ]
    with playwright.chromium.launch(executable_path=chromium_path, args=arguments) as browser:
        page = browser.new_page()
        page.goto(f"{server.url}/?page=Teach&lesson=recordings")
        type_word(page, "one")
        page.get_by_role("button", name="Turn on the camera").click()
        page.get_by_role("button", name="Record", exact=True).click()
        type_word(page, "two")
        expect(page.get_by_text(": 1 take")).to_be_visible()
        type_word(page, "three")
        wait_until_idle(page)
    assert read_takes(server, "recordings")["text"].tolist() == ["one"]
