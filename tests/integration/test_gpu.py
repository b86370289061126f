"""Training and prediction on a GPU. These tests need neither real video nor a browser."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import lipread_core as lr
from conftest import TINY_SETTINGS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_support_trains_under_torchrun_on_gpu(drawn_dataset):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["-m", "lipread_core", "train", "words", "--data=drawn", "--name=gpu-support"]
    changes = [f"{key}={json.dumps(value)}" for key, value in TINY_SETTINGS.items()]
    arguments = [*launcher, "--nproc-per-node=1", *command, "--support=drawn-en", *changes]
    assert subprocess.run([sys.executable, *arguments]).returncode == 0
    run = lr.load_run("gpu-support")
    assert torch.cuda.get_device_name() in run.metadata.hardware
    assert run.history["language_loss"].notna().all()


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_gpu_trained_run_predicts_the_same_on_cpu_and_gpu(drawn_dataset, precision):
    run = lr.train(
        "words",
        drawn_dataset,
        name=f"gpu-{precision}",
        device="cuda",
        precision=precision,
        settings=TINY_SETTINGS,
    )
    assert run.metadata.hardware == f"{torch.cuda.get_device_name()}, {precision}"
    assert np.isfinite(run.history["loss"]).all()

    cpu_run = lr.load_run(run.name, device="cpu")
    assert next(cpu_run.model.parameters()).device.type == "cpu"
    assert next(run.model.parameters()).device.type == "cuda"
    for _, row in run.predictions.iterrows():
        sample = run.clip(row)
        expected = cpu_run.predict(sample)
        prediction = run.predict(sample)
        assert prediction.text == expected.text
        # cuDNN computes in TF32, whose relative error is about 1e-3.
        np.testing.assert_allclose(
            prediction.alternatives["probability"], expected.alternatives["probability"], rtol=1e-2
        )
