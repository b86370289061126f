import shutil

import pytest

import lipread_core as lr
from lipread_core.utils.errors import LipreadError


def test_run_is_relocatable_and_newer_format_is_rejected(tiny_run, tmp_path):
    run_directory = shutil.copytree(tiny_run.path, tmp_path / "copy")
    assert lr.evaluate(run_directory).scores == tiny_run.evaluate().scores
    tiny_run.metadata.model_copy(update={"format": 99}).write(run_directory)
    with pytest.raises(LipreadError, match="newer version"):
        lr.load_run(run_directory)
