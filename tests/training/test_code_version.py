import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lipread_core.training import code_version
from lipread_core.utils.storage import PACKAGE_DIRECTORY

LIST_IMPORTED_FILES = """
import sys
import lipread_core
top_level_modules = set(sys.modules)
import lipread_core.training.runner
from lipread_core.tasks import get_task
get_task("words")
for name in set(sys.modules) - top_level_modules:
    if name.startswith("lipread_core."):
        print(sys.modules[name].__file__)
"""


def test_training_sources_include_every_module_that_training_imports():
    output = subprocess.check_output([sys.executable, "-c", LIST_IMPORTED_FILES], text=True)
    imported_paths = {Path(line) for line in output.splitlines()}
    assert PACKAGE_DIRECTORY / "tasks/sentences.py" in imported_paths
    assert imported_paths - code_version.find_training_sources() == set()


@pytest.mark.parametrize(
    ("file_name", "added_line", "changes_version"),
    [
        ("registry.py", "VALUE = 1", True),
        ("tasks/new_task.py", "VALUE = 1", True),
        ("models/backends/__init__.py", "VALUE = 1", True),
        ("training/objective.py", "# A comment.", False),
        ("evaluation/plots.py", "VALUE = 1", False),
    ],
)
def test_code_version_changes_only_with_training_code(
    tmp_path, monkeypatch, file_name, added_line, changes_version
):
    package_copy = tmp_path / PACKAGE_DIRECTORY.name
    ignore = shutil.ignore_patterns("shipped_*", "__pycache__")
    shutil.copytree(PACKAGE_DIRECTORY, package_copy, ignore=ignore)
    monkeypatch.setattr(code_version, "PACKAGE_DIRECTORY", package_copy)
    original_version = code_version.compute_code_version()
    with (package_copy / file_name).open("a", encoding="utf-8") as file:
        file.write(f"{added_line}\n")
    assert (code_version.compute_code_version() != original_version) == changes_version
