"""The commands, settings, links and recipes of the docs match the product."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer

import lipread_core as lr
from conftest import ROOT, TINY_SETTINGS
from lipread_core import cli
from lipread_core.attribution.methods import METHODS
from lipread_core.checkpoints.config import load_config
from lipread_core.checkpoints.lookup import list_preset_names
from lipread_core.utils.settings import flatten_settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_code_blocks(page, language):
    text = page.read_text(encoding="utf-8").replace("\\\n", "")
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def read_recipe(keyword):
    blocks = read_code_blocks(ROOT / "docs/architecture.md", "python")
    (recipe,) = (block for block in blocks if keyword in block)
    return recipe


@for_each_page
def test_commands_parse(page):
    commands = typer.main.get_command(cli.app).commands
    for block in read_code_blocks(page, "bash"):
        for line in re.findall(r"\blipread(?:_core)? ([^&\n]*)", block):
            name, *arguments = shlex.split(line, comments=True)
            parameters = commands[name].make_context(name, arguments).params
            support = list(parameters.get("support") or [])
            _, settings = cli.parse_support_and_settings(support, parameters.get("changes"))
            load_config(parameters.get("preset", "words"), settings)


@for_each_page
def test_links_and_source_paths_exist(page):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for path in re.findall(r"\b\w+(?:/\w+)+\.py\b", text):
        assert (ROOT / path).exists() or (ROOT / "lipread_core" / path).exists(), path


def test_every_setting_is_documented():
    words = set(re.findall(r"\w+", (ROOT / "docs/settings.md").read_text(encoding="utf-8")))
    for preset in list_preset_names():
        keys = {key.rsplit(".")[-1] for key in flatten_settings(load_config(preset).model_dump())}
        assert keys <= words


def test_task_recipe_takes_one_file(drawn_dataset, tmp_path):
    package = tmp_path / "lipread_core"
    shutil.copytree(ROOT / "lipread_core", package, ignore=shutil.ignore_patterns("shipped*"))
    (package / "tasks/smooth_words.py").write_text(read_recipe("register_task"), encoding="utf-8")
    script = f"""
import lipread_core as lr
plain = lr.train("words", "drawn", name="recipe-plain", settings={TINY_SETTINGS!r})
lr.train("words", "drawn", name="recipe-smooth", settings={TINY_SETTINGS!r}, task="smooth-words")
run = lr.load_run("recipe-smooth")
assert run.task.name == "smooth-words"
assert run.history["loss"][0] > plain.history["loss"][0]
assert run.evaluate().scores["clips"] == plain.evaluate().scores["clips"]
assert run.predict(run.clip(run.predictions.iloc[0])).text in run.words
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    try:
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
        # This process lacks the file, so the error names the task and the remedy.
        with pytest.raises(lr.LipreadError, match=r"no task 'smooth-words'.*import the module"):
            lr.load_run("recipe-smooth")
    finally:
        shutil.rmtree(drawn_dataset.path.parents[1] / "runs/recipe-smooth", ignore_errors=True)


def test_saliency_recipe_adds_method(tiny_run, monkeypatch):
    monkeypatch.setitem(METHODS, "input-gradient", None)  # Removed again after the test.
    exec(read_recipe("METHODS"), {})
    sample = tiny_run.clip(tiny_run.predictions.iloc[0])
    explanation = tiny_run.explain(sample, method="input-gradient")
    assert explanation.attribution.shape == (29, 16, 24)
    assert explanation.attribution.any()
