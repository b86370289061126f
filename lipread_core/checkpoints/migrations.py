"""Convert runs of format 1 to the current format as they are read. Their files stay unchanged."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn, optim

# Regular expressions and their replacements, applied in order to every key of the weights.
WEIGHT_KEY_RENAMES = [
    (r"\bfront\.", "frontend."),
    (r"\bbacks\.", "backends."),
    (r"\bframe_aid\.", "aux_losses.frame_labels.head."),
    (r"\bclock\.", "aux_losses.word_timing.head."),
    (r"\.stem\.weight$", ".stem.conv.weight"),
    (r"\.stem_(norm|act)\.", r".stem.\1."),
    # The stages of the 3D network and the speaking network. A ResNet's keys have more levels.
    (r"(\.stages\.\d+)\.0\.weight$", r"\1.conv.weight"),
    (r"(\.stages\.\d+)\.1\.(\w+)$", r"\1.norm.\2"),
    (r"\.excite\.", ".squeeze_excite."),
    (r"\.first\.", ".branches1."),
    (r"\.second\.", ".branches2."),
    (r"\.project\.", ".projection."),
]


def migrate_weights(
    state_dict: Mapping[str, "Tensor"], expected: Mapping[str, "Tensor"]
) -> dict[str, "Tensor"]:
    """Convert a state dict of format 1.

    Args:
        state_dict: The stored weights. Keys may have a prefix, such as "model.".
        expected: The state dict of the model to fill, with the same prefix. It gives the shapes.

    Returns:
        The same values under the current keys and in the current shapes. A tensor that has no
        counterpart in `expected`, as in another architecture, keeps its shape.
    """
    migrated = {}
    for key, tensor in state_dict.items():
        for pattern, replacement in WEIGHT_KEY_RENAMES:
            key = re.sub(pattern, replacement, key)
        if key in expected and tensor.shape == _get_format_1_shape(expected[key]):
            tensor = tensor.reshape(expected[key].shape)
        migrated[key] = tensor
    return migrated


# The name in format 1 of each file whose name has changed.
FORMAT_1_FILE_NAMES = {"ood_detector.safetensors": "familiar.safetensors"}
METADATA_KEY_RENAMES = {
    "parameters": "parameter_count",
    "data": "dataset",
    "guesses": "baseline_predictions",
    "hardest": "hardest_words",
    "left_out": "excluded_clips",
    "too_short": "too_short_count",
    "longest": "max_example_frames",
}
VOCABULARY_KEY_RENAMES = {
    "spoken": "transcript_words",
    "speech_share": "speech_ratio",
    "timed": "has_word_times",
}


def migrate_metadata(content: dict[str, Any]) -> dict[str, Any]:
    """Return the `content` of a `run.json` of format 1 under the current keys."""
    content = _rename_keys(content, METADATA_KEY_RENAMES)
    content["dataset"] = content["dataset"] or None
    content["config"]["view"]["crop"]["follow_head"] = False
    content["vocabulary"] = _rename_keys(content["vocabulary"], VOCABULARY_KEY_RENAMES)
    if "calibration" in content:
        content["calibration"] = _rename_keys(content["calibration"], {"trust": "scale"})
    return content


def migrate_train_state(
    content: dict[str, Any],
    objective: "nn.Module",
    model: "nn.Module",
    optimizer: "optim.Optimizer",
) -> dict[str, Any]:
    """Convert the `state.pt` of an unfinished run of format 1.

    Args:
        content: The stored state.
        objective: The module that is trained.
        model: The model inside it.
        optimizer: Its optimizer, whose parameters are in the same order as in format 1.

    Returns:
        The state as `Trainer` saves it.
    """
    train_state = _rename_keys(content["standing"], {"best_merit": "best_key"})
    train_state["best_weights"] = migrate_weights(train_state["best_weights"], model.state_dict())
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for index, moments in content["optimiser"]["state"].items():
        parameter = parameters[index].detach()
        for name in moments.keys() - {"step"}:
            # Fused optimizers need each moment in the shape and memory layout of its parameter.
            moments[name] = parameter.clone().copy_(moments[name].reshape(parameter.shape))
    return {
        "objective": migrate_weights(content["objective"], objective.state_dict()),
        "optimizer": content["optimiser"],
        "scaler": content.get("scaler", {}),
        "train_state": train_state,
    }


def _rename_keys(mapping: Mapping[str, Any], renames: Mapping[str, str]) -> dict[str, Any]:
    return {renames.get(key, key): value for key, value in mapping.items()}


def _get_format_1_shape(weight: "Tensor") -> tuple[int, ...]:
    """Return the shape of `weight` in format 1, which stores every convolution kernel as 2D."""
    if weight.dim() == 3:
        out_channels, in_channels, kernel_frames = weight.shape
        return out_channels, in_channels, 1, kernel_frames
    if weight.dim() == 5:
        out_channels, in_channels, kernel_frames, height, width = weight.shape
        return out_channels, in_channels * kernel_frames, height, width
    return weight.shape
