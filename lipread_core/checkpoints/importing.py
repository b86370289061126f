"""Convert a checkpoint of another implementation into a run."""

import shutil
from pathlib import Path

import torch

from lipread_core.checkpoints.config import Config
from lipread_core.checkpoints.lookup import (
    get_unfinished_directory,
    resolve_user_run_directory,
)
from lipread_core.checkpoints.run_directory import (
    TRAINING_DIGESTS_FILE,
    RunDirectory,
    compute_checksums,
    publish_run,
    recover_replaced_run,
)
from lipread_core.checkpoints.state_dict_conversion import (
    StateDict,
    convert_state_dict,
    infer_settings,
)
from lipread_core.checkpoints.weights import build_run_metadata, write_weights
from lipread_core.models.model import Model
from lipread_core.text.normalization import normalize_text
from lipread_core.text.vocabulary import Vocabulary
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.locks import acquire_write_lock
from lipread_core.utils.logs import logger


def import_checkpoint(
    path: Path, name: str, labels: list[str] | None, activation: str, overwrite: bool
) -> RunDirectory:
    """Import a word model of mpc001 or VIPL. Only tensors are loaded, so the file runs no code.

    Args:
        path: The checkpoint file.
        name: The new run's name.
        labels: The word of each class, in the checkpoint's order, or None to number the classes.
        activation: "swish" or "relu", for a checkpoint whose weights do not determine it.
        overwrite: Replace a run of this name.

    Returns:
        The new run.

    Raises:
        LipreadError: If the run exists, the file is unsupported, or `labels` does not match it.
    """
    run_directory = resolve_user_run_directory(name)
    work_directory = get_unfinished_directory(name)
    if activation not in ("swish", "relu"):
        raise LipreadError(f"There is no `activation` {activation!r}: use swish or relu.")
    with acquire_write_lock(run_directory):
        recover_replaced_run(run_directory)
        if (run_directory.exists() or work_directory.exists()) and not overwrite:
            raise LipreadError(
                f"The run {name!r} exists: choose another `name`, or pass `overwrite=True`."
            )
        weights = convert_state_dict(_read_state_dict(path))
        try:
            family, settings = infer_settings(weights, activation)
            class_count = len(weights["head.output.bias"])
        except (LipreadError, KeyError) as error:
            raise LipreadError(f"{path.name} cannot be imported. {error}") from None
        config = Config.model_validate(settings)
        words = _build_class_names(labels, class_count)
        model = Model(config, Vocabulary(words, words))
        _load_reshaped_weights(model, weights, path)
        if settings["front"].get("activation") == activation:
            logger.info(
                f"The file does not record its activation, so {activation} is used: "
                "set `activation` to change it."
            )

        metadata = build_run_metadata(family, model, None, {"0": words[0]})
        metadata.source = path.name
        shutil.rmtree(work_directory, ignore_errors=True)
        write_weights(work_directory, model.state_dict())
        (work_directory / TRAINING_DIGESTS_FILE).touch()
        metadata.checksums = compute_checksums(work_directory)
        metadata.write(work_directory)
        publish_run(work_directory, run_directory)
    return RunDirectory(run_directory)


def _read_state_dict(path: Path) -> StateDict:
    if not path.is_file():
        raise LipreadError(f"{path} does not exist: check the path.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # A damaged pickle can raise any exception.
        raise LipreadError(
            f"{path.name} is not a checkpoint of plain tensors: it is damaged, or loading it "
            "would run code. Save only its state_dict, and import that."
        ) from None
    if isinstance(content, dict):  # mpc001 and VIPL each nest the weights under a key.
        content = content.get("model_state_dict", content.get("video_model", content))
    if not isinstance(content, dict) or not all(map(torch.is_tensor, content.values())):
        raise LipreadError(f"{path.name} holds no `model_state_dict` or `video_model` weights.")
    return content


def _build_class_names(labels: list[str] | None, class_count: int) -> list[str]:
    """Normalize and validate `labels`, or generate numbered names if it is None."""
    if labels is None:
        logger.info("No `labels` were given, so the classes are numbered.")
        return [f"class{index:03}" for index in range(class_count)]
    words = [normalize_text(label) for label in labels if label.strip()]
    for word in words:
        if " " in word or not word:
            raise LipreadError(f"The label {word!r} is not one word: put one on each line.")
    if len(words) != class_count or len(set(words)) != class_count:
        raise LipreadError(
            f"The checkpoint has {class_count} classes, but `labels` gives {len(words)} words "
            f"({len(set(words))} different): give one for each, in the checkpoint's order."
        )
    return words


def _load_reshaped_weights(model: Model, weights: StateDict, path: Path) -> None:
    """Load `weights` in the shapes of `model`, which may store a 3D kernel as stacked 2D ones."""
    model_weights = model.state_dict()
    for key in sorted(model_weights.keys() | weights.keys()):
        if "num_batches_tracked" in key:
            continue
        is_in_both = key in model_weights and key in weights
        if not is_in_both or model_weights[key].numel() != weights[key].numel():
            raise LipreadError(
                f"{path.name} is an unsupported variant of the architecture: it differs at {key}."
            )
    reshaped_weights = {
        key: weights.get(key, tensor).reshape(tensor.shape) for key, tensor in model_weights.items()
    }
    model.load_state_dict(reshaped_weights)
