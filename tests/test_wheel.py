"""The installed package, in a new virtual environment outside the checkout."""

import json
import os
import subprocess
import sys
import venv
from urllib.parse import urlsplit

import pytest

from conftest import ROOT, TINY_SETTINGS
from helpers import get_listening_addresses, serve_app, wait_until_playing, write_mouth_corpus

pytestmark = pytest.mark.wheel


@pytest.fixture(scope="module")
def scripts_directory(tmp_path_factory):
    """The executables of a new environment, with the wheel and its pinned dependencies."""
    directory = tmp_path_factory.mktemp("installation")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", directory, ROOT], check=True
    )
    pins = (ROOT / "requirements.txt").read_text(encoding="utf-8").replace("-e .", "")
    (directory / "pins.txt").write_text(pins, encoding="utf-8")
    venv.create(directory / "env", with_pip=True)
    scripts_directory = directory / "env" / ("Scripts" if os.name == "nt" else "bin")
    pip_arguments = [
        "install",
        "--no-compile",
        "-c",
        directory / "pins.txt",
        *directory.glob("*.whl"),
    ]
    subprocess.run([scripts_directory / "pip", *pip_arguments], check=True)
    return scripts_directory


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_serves_prepares_trains_and_predicts(
    scripts_directory, source, browser, tmp_path
):
    if source == "git":
        options = ["--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}"]
        subprocess.run([scripts_directory / "pip", "install", *options], check=True)
    # An ASCII locale exposes any reliance on the default encoding.
    environment = os.environ | {
        "LIPREAD_HOME": str(tmp_path),
        "LC_ALL": "C",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONUTF8": "0",
    }

    def run_cli(*arguments):
        command = [scripts_directory / "lipread", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    with serve_app([scripts_directory / "lipread", "workbench"], tmp_path) as server:
        page = browser.new_page()
        request_urls = []
        page.on("request", lambda request: request_urls.append(request.url))
        page.goto(server.url)
        assert wait_until_playing(page) == 768
        assert get_listening_addresses(server) == {"127.0.0.1"}
        hosts = {urlsplit(url).netloc for url in request_urls if url.startswith("http")}
        assert hosts == {urlsplit(server.url).netloc}
    run_cli("prepare", "folder", write_mouth_corpus(tmp_path / "takes"), "--cropped")
    changes = [f"{key}={json.dumps(value)}" for key, value in TINY_SETTINGS.items()]
    run_cli("train", "words", "--data", "takes", *changes)
    output = run_cli("predict", "words-on-takes", "takes/ann/take0.mp4", "--cropped", "--json")
    alternatives = json.loads(output)["alternatives"]
    assert {alternative["text"] for alternative in alternatives} == {"sì", "no"}
