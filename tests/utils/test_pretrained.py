from functools import partial

import pytest
import torch
from transformers import logging

from lipread_core.utils.errors import LipreadError
from lipread_core.utils.pretrained import load_aligner, load_whisper


@pytest.mark.parametrize("load_model", [load_aligner, partial(load_whisper, dtype=torch.float32)])
def test_loader_restores_transformers_verbosity(tmp_path, request, load_model):
    request.addfinalizer(partial(logging.set_verbosity, logging.get_verbosity()))
    logging.set_verbosity_info()

    with pytest.raises(LipreadError, match="could not be loaded"):
        load_model(str(tmp_path), torch.device("cpu"))

    assert logging.get_verbosity() == logging.INFO
