import os
import shutil
import sys
from pathlib import Path

import pytest

import lipread_core as lr
from helpers import CHROMIUM_FLAGS, serve_app
from lipread_core import cli

ROOT = Path(__file__).parent.parent
# A network of a few thousand weights, for tests of everything but accuracy.
TINY_SETTINGS = {
    "epochs": 1,
    "validate_every": 1,
    "view.scaled": 32,
    "view.size": (16, 24),
    "front.channels": (8, 16),
    "backs.0.width": 16,
}


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that parallel workers finish together."""
    slow_prefixes = "tests/workbench", "tests/training", "tests/test_notebooks", "tests/integration"
    items.sort(key=lambda item: not item.nodeid.startswith(slow_prefixes))


def require_resource(is_available, description):
    """Skip on a user's machine; in CI nothing may be missing."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")


@pytest.fixture(scope="session", autouse=True)
def home_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        directory = tmp_path_factory.mktemp("home")
        patch.setenv("LIPREAD_HOME", str(directory))
        yield directory


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("LIPREAD_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Run a command. Return its error message if it has one, or else its standard output."""

    def run_command(*arguments, expect_failure=False):
        monkeypatch.setattr(sys, "argv", ["lipread", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        exit_code = exit_info.value.code
        assert bool(exit_code) == expect_failure, exit_code
        return exit_code if isinstance(exit_code, str) else capsys.readouterr().out

    return run_command


@pytest.fixture(scope="session")
def shared_directory():
    require_resource(
        (ROOT.parent / "shared" / "videos").is_dir(), "the real test video in ../shared"
    )
    return ROOT.parent / "shared"


@pytest.fixture(scope="session")
def drawn_dataset(home_directory):
    """A small part of each drawn language, under the names that the notebooks use."""
    for language in "en", "de":
        lr.prepare("drawn", language=language, limit=20)
    return lr.prepare("drawn", limit=60)


@pytest.fixture(scope="session")
def tiny_run(drawn_dataset):
    return lr.train(
        "words", drawn_dataset, name="tiny", settings=TINY_SETTINGS | {"head.inhibition": True}
    )


@pytest.fixture(scope="session")
def task_runs(drawn_dataset):
    """A run for each of the other tasks and heads."""
    recipes = {
        "speaking": ("speaking", {}),
        "frame-words": ("speaking", {"head.labels": "words"}),
        "ctc-word": ("words", {"head": {"kind": "text", "reads": "word"}}),
        "sentences": ("paper-b-sentences-compact", {}),
        "joint": ("sentences", {}),
    }
    return {
        name: lr.train(preset, drawn_dataset, name=f"tiny-{name}", settings=TINY_SETTINGS | changes)
        for name, (preset, changes) in recipes.items()
    }


@pytest.fixture(scope="session")
def grid_dataset(shared_directory, home_directory):
    """The 21 untouched GRID files that have alignments."""
    return lr.prepare("grid", shared_directory / "corpora/grid-as-published", name="published")


@pytest.fixture(scope="session")
def model_hub():
    """Require the pretrained models of Hugging Face."""
    from lipread_core.utils.pretrained import load_tokenizer

    try:
        load_tokenizer("distilbert/distilbert-base-uncased")
    except lr.LipreadError:
        require_resource(False, "pretrained models from Hugging Face")


@pytest.fixture(scope="session")
def chromium_path():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    require_resource(path, "Chromium")
    return path


@pytest.fixture(scope="module")
def playwright():
    # Imported here, so that the other tests run on a machine without Playwright.
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as instance:
        yield instance


@pytest.fixture(scope="module")
def browser(playwright, chromium_path):
    return playwright.chromium.launch(executable_path=chromium_path, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def server(chromium_path, tmp_path_factory):
    """The app as on a first launch: an empty home directory."""
    command = [sys.executable, "-m", "streamlit", "run", ROOT / "workbench/app.py"]
    with serve_app(command, tmp_path_factory.mktemp("first-launch")) as process:
        yield process


@pytest.fixture
def open_page(browser, server):
    context = browser.new_context(viewport={"width": 1366, "height": 1400})
    hosts = set()
    context.on(
        "request",
        lambda request: hosts.add(request.url.split("/")[2]) if "://" in request.url else None,
    )

    def open_tab(query=""):
        page = context.new_page()
        page.goto(f"{server.url}/?{query}")
        return page

    yield open_tab
    assert not any(page.get_by_test_id("stException").count() for page in context.pages)
    assert hosts == {server.url.split("/")[2]}
    context.close()


@pytest.fixture(scope="session")
def ffmpeg_binary():
    """Require the ffmpeg program, which is the independent answer for decoding."""
    require_resource(shutil.which("ffmpeg"), "ffmpeg")
