"""The `lipread` command."""

import ast
import json
import re

import av
import pytest
import torch
import typer

import lipread_core as lr
from conftest import ROOT, TINY_SETTINGS
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core import LipreadError, cli
from lipread_core.utils.errors import PARAMETER_PATTERN

TINY_ARGUMENTS = [f"{key}={json.dumps(value)}" for key, value in TINY_SETTINGS.items()]


def test_prepare_train_evaluate_predict_explain(run_cli, tmp_path, empty_home):
    root = write_mouth_corpus(tmp_path / "takes")
    output = run_cli("prepare", "folder", root, "--cropped", "--val", "cy", "--test", "di")
    assert "2 word classes" in output
    output = run_cli("train", "words", "--data", "takes", *TINY_ARGUMENTS)
    assert "words-on-takes on takes, val" in output
    assert "words-on-takes" in run_cli("list")
    scores = json.loads(run_cli("evaluate", "words-on-takes", "--json"))
    table = lr.load_run("words-on-takes").predictions.query("speaker == 'di'")
    assert scores["clips"] == 4
    assert scores["accuracy"] == (table["truth"] == table["predicted"]).mean()

    word_options = "--start", 0.2, "--end", 0.6, "--cropped"
    videos = sorted(root.glob("di/*.mp4"))
    lines = run_cli("predict", "words-on-takes", *videos, *word_options, "--json").splitlines()
    stored_rows = lr.evaluate("words-on-takes").predictions.query("truth == 'sì'").itertuples()
    for line, video, row in zip(map(json.loads, lines), videos, stored_rows, strict=True):
        assert (line["video"], line["text"], line["warnings"]) == (str(video), row.predicted, [])
        assert line["alternatives"][0] == {
            "text": row.predicted,
            "probability": pytest.approx(row.confidence, abs=1e-3),
        }

    output_path = tmp_path / "map.mp4"
    explain_options = "--out", output_path, "--target", "No"
    run_cli("explain", "words-on-takes", videos[0], *word_options, *explain_options)
    assert av.open(output_path).streams.video[0].frames == 29


def test_evaluate_reports_top5_of_stored_alternatives(run_cli):
    table = lr.load_run("drawn-words").predictions.query("split == 'test'")
    top_words = table["alternatives"].map(lambda cell: [word for word, _ in json.loads(cell)])
    hit_count = sum(truth in words for truth, words in zip(table["truth"], top_words, strict=True))
    scores = json.loads(run_cli("evaluate", "drawn-words", "--json"))
    assert scores["accuracy"] < scores["top5"] == pytest.approx(hit_count / len(table))


def test_support_option_takes_several_datasets(run_cli, drawn_dataset):
    command = "train words --data drawn --name two --support drawn-en drawn-de"
    run_cli(*command.split(), "adapt.domains=separate", *TINY_ARGUMENTS)
    support_names = [support.name for support in lr.load_run("two").metadata.support]
    assert support_names == ["drawn-en", "drawn-de"]


def test_shipped_runs_read_published_grid_file(run_cli, shared_directory):
    video = shared_directory / "corpora/grid-as-published/s1/bbaf2n.mpg"
    output = run_cli("predict", "grid-words", video, "--start", 1.18, "--end", 1.36, "--json")
    assert json.loads(output)["text"] == "blue"
    spans = json.loads(run_cli("predict", "grid-speaking", video, "--json"))["spans"]
    assert (spans[0]["start"], spans[-1]["end"]) == pytest.approx((0.95, 2.12), abs=0.12)


def test_shipped_predictions_match_shipped_weights(shared_directory):
    run = lr.load_run("grid-words")
    for row in run.evaluate().predictions.iloc[::120].itertuples():
        prediction = run.predict(
            shared_directory / f"corpora/grid/{row.clip}.mp4", row.start, row.end
        )
        assert prediction.text == row.predicted
        assert prediction.confidence == pytest.approx(row.confidence, abs=0.02)


def test_predict_continues_after_missing_video(run_cli, tmp_path):
    video = write_video(tmp_path / "valid.mp4", make_noise_frames(0))
    output_path = tmp_path / "predictions.jsonl"
    arguments = tmp_path / "missing.mp4", video, "--cropped", "--json", "--out", output_path
    output = run_cli("predict", "drawn-words", *arguments, expect_failure=True)
    assert json.loads(output) == json.loads(output_path.read_bytes())
    assert json.loads(output)["video"] == str(video)


def test_predict_writes_warnings_with_option_names(run_cli, tmp_path, empty_home):
    dataset = lr.prepare("folder", write_mouth_corpus(tmp_path / "takes"), cropped=True)
    run = lr.train("words", dataset, settings=TINY_SETTINGS | {"augment.hide_boundaries": 0})
    video = write_video(tmp_path / "unmarked.mp4", make_noise_frames(0, 29))
    output_path = tmp_path / "prediction.json"
    output = run_cli("predict", run.name, video, "--cropped", "--json", "--out", output_path)
    warnings = json.loads(output_path.read_bytes())["warnings"]
    assert any("--start and --end" in warning for warning in warnings)
    assert json.loads(output)["warnings"] == warnings


def test_device_and_precision_options_reach_the_run(run_cli, drawn_dataset, monkeypatch):
    # Other defaults, so that an ignored option shows on every machine.
    monkeypatch.setenv("LIPREAD_DEVICE", f"cuda:{torch.cuda.device_count()}")
    monkeypatch.setenv("LIPREAD_PRECISION", "bf16")
    command = "train words --data drawn --name cpu-fp32 --device cpu --precision fp32"
    run_cli(*command.split(), *TINY_ARGUMENTS)
    hardware = lr.load_run("cpu-fp32").metadata.hardware
    assert "CPU" in hardware and hardware.endswith("fp32")


@pytest.mark.parametrize(
    "command",
    [
        "prepare folder takes --cropped",
        "train words --data drawn",
        "teach takes --cropped",
        "evaluate drawn-words",
        "predict drawn-words takes/ann/take0.mp4 takes/bo/take0.mp4 --cropped",
        "explain drawn-words takes/ann/take0.mp4 --cropped --out map.mp4",
        "reproduce a1",
        "workbench",
    ],
)
def test_invalid_device_gives_one_error_before_any_work(
    run_cli, tmp_path, empty_home, monkeypatch, caplog, command
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.api, "build_workbench_command", lambda: pytest.fail("Server started."))
    write_mouth_corpus(tmp_path / "takes", takes=1)
    message = run_cli(*command.split(), "--device", "gpu", expect_failure=True)
    assert message.startswith("Error: --device is 'gpu'") and "\n" not in message
    assert "cpu" in message and "cuda" in message
    assert not caplog.records and not empty_home.exists()


def test_library_error_names_option_instead_of_parameter(run_cli, drawn_dataset, tiny_run):
    with pytest.raises(LipreadError, match="`overwrite=True`"):
        lr.train("words", drawn_dataset, name=tiny_run.name, seed=1)
    arguments = "--data", "drawn", "--name", tiny_run.name, "seed=1"
    message = run_cli("train", "words", *arguments, expect_failure=True)
    assert "--name" in message and "--overwrite" in message
    assert "`" not in message and "True" not in message


def iter_message_strings(path):
    """Yield each string literal of a module but its docstrings. An f-string's fields become X."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(
                part.value if isinstance(part, ast.Constant) else "X" for part in node.values
            )
        elif isinstance(node, ast.Constant) and node not in docstrings:
            yield str(node.value)


def test_parameters_in_messages_render_as_real_options(run_cli):
    metavars = {}  # The placeholder of each option's value in the help, or "" for a flag.
    for command in typer.main.get_command(cli.app).commands:
        metavars |= dict(re.findall(r"^  (--[a-z-]+) ?(\S*)", run_cli(command, "--help"), re.M))
    parameters = set()
    for path in (ROOT / "lipread_core").rglob("*.py"):
        for message in iter_message_strings(path):
            parameters.update(match[0] for match in PARAMETER_PATTERN.finditer(message))

    rendered_options = set()
    for parameter in parameters:
        rendered = cli.format_options(parameter)
        if rendered != parameter:
            option, _, value = rendered.partition(" ")
            assert option in metavars, parameter
            assert metavars[option] or not value, f"{option} takes no value: {parameter}"
            rendered_options.add(option)
    assert {"--overwrite", "--hardest-of", "--init", "--device"} <= rendered_options


@pytest.mark.parametrize("text", ["`classes`", "`videos`", "`as_json`", "`lipread list`"])
def test_format_options_keeps_names_that_are_not_options(text):
    assert cli.format_options(text) == text


EXPLAIN = "explain drawn-words VIDEO --cropped"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate nothing", "no run 'nothing'"),
        ("evaluate grid-words --split dev", "no split 'dev'"),
        ("evaluate grid-words --precision fp8", "--precision .* is 'fp8'"),
        ("train wordz --data drawn", "no preset 'wordz'"),
        ("train words --data nothing", "no dataset 'nothing'"),
        ("prepare grit .", "no corpus 'grit'"),
        ("reproduce a9", "no table 'a9'"),
        ("reproduce a1 --scale paper", "lipread download lrro"),
        ("predict drawn-words VIDEO --out other.mp4", r"\.srt, \.vtt"),
        ("predict drawn-words VIDEO VIDEO --out both.srt", "one video"),
        ("reproduce a1 --part 3/2", "K from 1 to N"),
        ("reproduce a1 --part first", "--part is 'first'"),
        ("prepare folder . --aligner x", "--aligner .* --transcribe"),
        ("train words --data drawn hardest_epochs=1", "--hardest-of"),
        ("reproduce a1 seed=abc", "seed is not valid"),
        (f"{EXPLAIN} --out VIDEO", "is the video to be read"),
        (f"{EXPLAIN} --out a.mp4", "longer than one word"),
        (f"{EXPLAIN} --out a.mp4 --start 1", "both --start and --end"),
        (f"{EXPLAIN} --out a.mp4 --start 2 --end 1", "start ≤ end"),
        (f"{EXPLAIN} --out a.mp4 --start 5 --end 5.2", r"ends at 3\.00 s"),
        (f"{EXPLAIN} --out a.mp4 --start 1 --end 1.2 --method x", "method.* 'x'"),
        (f"{EXPLAIN} --out a.mp4 --start 1 --end 1.2 --target scola", "scoala"),
    ],
)
def test_invalid_input_gives_one_line_error(
    run_cli, drawn_dataset, tmp_path, monkeypatch, command, cause
):
    monkeypatch.chdir(tmp_path)
    video = write_video(tmp_path / "long.mp4", make_noise_frames(0, 75))
    arguments = [video if argument == "VIDEO" else argument for argument in command.split()]
    message = run_cli(*arguments, expect_failure=True)
    assert re.search(cause, message) and "\n" not in message
