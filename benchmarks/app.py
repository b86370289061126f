"""The app's response times: `python benchmarks/app.py`. It needs Chromium and a prepared GRID."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import Page, sync_playwright

from lipread_core.api import build_workbench_command
from lipread_core.checkpoints.lookup import SHIPPED_RUNS_DIRECTORY
from lipread_core.data.lookup import find_dataset_directory

PORT = 8597
URL = f"http://127.0.0.1:{PORT}"
VIDEO_TIMEOUT_MILLISECONDS = 60_000
IS_NEW_VIDEO_PLAYING = """previousSource => {
    const video = document.querySelector('video');
    return video?.src != previousSource && video?.currentTime > 0;
}"""


def _time_until_playback(page: Page, action: Callable[[], object]) -> float:
    """Return the seconds from the start of `action` until a different video is playing."""
    previous_source = page.evaluate("document.querySelector('video')?.src")
    start_time = time.perf_counter()
    action()
    page.wait_for_function(
        IS_NEW_VIDEO_PLAYING, arg=previous_source, timeout=VIDEO_TIMEOUT_MILLISECONDS
    )
    return time.perf_counter() - start_time


def _wait_until_idle(page: Page) -> None:
    page.wait_for_selector("[data-test-script-state=notRunning]")
    time.sleep(1)


def _open_when_listening(page: Page) -> None:
    while True:
        try:
            page.goto(URL)
            return
        except PlaywrightError:  # The server is still starting.
            time.sleep(0.1)


def _time_clip_selection(page: Page) -> list[float]:
    page.goto(f"{URL}/?run=grid-words")
    page.wait_for_selector("video")
    durations = []
    for option_index in range(1, 7):
        _wait_until_idle(page)
        page.get_by_role("combobox", name="Clip").click()
        option = page.get_by_role("option").nth(option_index)
        durations.append(_time_until_playback(page, option.click))
    return durations


def _time_confusion_cell_clicks(page: Page) -> list[float]:
    page.goto(f"{URL}/?run=grid-words&page=Errors")
    page.wait_for_selector("video")
    durations = []
    for word in "blue", "now", "place", "seven", "with":
        _wait_until_idle(page)
        cell = page.locator(f'path[aria-label*="Read as: {word}; Said: {word};"]')
        durations.append(_time_until_playback(page, partial(cell.click, force=True)))
    return durations


def _time_page_loads(page: Page, home_directory: Path, run_count: int) -> list[float]:
    """Time a fresh session, with `run_count` copies of a run in the home directory."""
    for index in range(run_count):
        run_directory = home_directory / f"runs/copy{index}"
        shutil.copytree(SHIPPED_RUNS_DIRECTORY / "grid-words", run_directory, dirs_exist_ok=True)
    durations = []
    for _ in range(5):
        _wait_until_idle(page)
        page.goto("about:blank")
        durations.append(_time_until_playback(page, partial(page.goto, URL)))
    return durations


def _print_durations(title: str, durations: list[float]) -> None:
    print(f"{title}: median {statistics.median(durations):.2f} s, max {max(durations):.2f} s")


def _benchmark_app(page: Page, home_directory: Path) -> None:
    launch_seconds = _time_until_playback(page, partial(_open_when_listening, page))
    _print_durations("Launch to a playing overlay", [launch_seconds])
    _print_durations("A new clip's overlay", _time_clip_selection(page))
    _print_durations("A cell's clips", _time_confusion_cell_clicks(page))
    for run_count in 5, 200:
        durations = _time_page_loads(page, home_directory, run_count)
        _print_durations(f"Opening a tab, with {run_count} runs", durations)


def main() -> None:
    """Serve the app from a temporary home directory, and time it in a browser."""
    command = build_workbench_command(f"--server.port={PORT}", "--server.headless=true")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as home_directory:
        shutil.copytree(find_dataset_directory("grid"), Path(home_directory, "datasets/grid"))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 900})
        with subprocess.Popen(command, env=os.environ | {"LIPREAD_HOME": home_directory}) as server:
            try:
                _benchmark_app(page, Path(home_directory))
            finally:
                server.kill()


if __name__ == "__main__":
    main()
