"""A damaged file of a run or a dataset gives a one-line error that names the file."""

import json
import shutil

import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import write_mouth_corpus
from lipread_core import LipreadError


def flip_bytes(content):
    middle = len(content) // 2
    flipped = bytes(byte ^ 0x55 for byte in content[middle : middle + 40])
    return content[:middle] + flipped + content[middle + 40 :]


def remove_json_key(key):
    def damage(content):
        mapping = json.loads(content)
        del mapping[key]
        return json.dumps(mapping).encode()

    return damage


def replace_json_value(key, value):
    return lambda content: json.dumps(json.loads(content) | {key: value}).encode()


def capture_error(function):
    try:
        function()
    except Exception as error:
        return error
    return None


def assert_one_line_error(error, file_name):
    assert isinstance(error, LipreadError), repr(error)
    assert file_name in str(error) and "\n" not in str(error)


@pytest.mark.parametrize(
    ("file_name", "damage"),
    [
        ("run.json", remove_json_key("task")),
        ("run.json", replace_json_value("dataset", [1])),
        ("run.json", replace_json_value("vocabulary", {})),
        ("run.json", replace_json_value("config", {"view": {"window": 29}, "backs": 3})),
        ("predictions.csv", lambda content: content[: len(content) // 2]),
        ("predictions.csv", lambda content: b"".join(content.splitlines(True)[:-1])),
        ("predictions.csv", lambda content: content.replace(b"truth", b"other", 1)),
        ("predictions.csv", lambda content: content.replace(b",0.", b",x.", 1)),
        ("history.csv", lambda content: b"\0\xff" * 9),
        ("weights.safetensors", flip_bytes),
        ("ood_detector.safetensors", flip_bytes),
    ],
)
def test_damaged_run_file_gives_one_line_error(tiny_run, tmp_path, file_name, damage):
    directory = shutil.copytree(tiny_run.path, tmp_path / "damaged")
    (directory / file_name).write_bytes(damage((directory / file_name).read_bytes()))

    def use_run():
        run = lr.load_run(directory)
        return repr(run.evaluate()), run.history, run.model

    assert_one_line_error(capture_error(use_run), file_name)


def test_shipped_weights_have_a_checksum(tmp_path):
    directory = shutil.copytree(lr.load_run("grid-words").path, tmp_path / "damaged")
    weights_path = directory / "weights.safetensors"
    weights_path.write_bytes(flip_bytes(weights_path.read_bytes()))
    assert_one_line_error(capture_error(lambda: lr.load_run(directory).model), weights_path.name)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("dataset.json", remove_json_key("vocabulary")),
        ("dataset.json", replace_json_value("clips", "many")),
        ("dropped.csv", lambda content: b"a,b,c\n1,2,3\n"),
        ("tracks/*/*", flip_bytes),
        ("tracks/*/*", lambda content: content[:500]),
    ],
)
def test_damaged_dataset_file_gives_one_line_error_and_remedy_works(
    tmp_path, empty_home, pattern, damage
):
    root = write_mouth_corpus(tmp_path / "takes", takes=1)
    path = min(lr.prepare("folder", root, cropped=True).path.glob(pattern))
    path.write_bytes(damage(path.read_bytes()))

    def use_dataset():
        dataset = lr.load_dataset("takes")
        return repr(dataset), [dataset.read_track(row) for row in range(4)]

    assert capture_error(lr.list) is None
    assert_one_line_error(capture_error(use_dataset), path.name)
    if path.suffix == ".mp4":
        path.unlink()
    lr.prepare("folder", root, cropped=True, overwrite=True)
    assert capture_error(use_dataset) is None


def test_damaged_run_is_listed_and_can_be_replaced(drawn_dataset, tiny_run, empty_home):
    path = shutil.copytree(tiny_run.path, empty_home / "runs/broken") / "run.json"
    path.write_bytes(remove_json_key("dataset")(path.read_bytes()))
    assert capture_error(lr.list) is None
    assert "damaged" in lr.list().set_index("name").loc["broken", "description"]
    run = lr.train("words", drawn_dataset, name="broken", overwrite=True, settings=TINY_SETTINGS)
    assert run.metadata.dataset.name == "drawn"
