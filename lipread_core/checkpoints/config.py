"""The training configuration: a preset, with overrides at dotted keys."""

import difflib
import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from lipread_core.checkpoints.lookup import read_preset
from lipread_core.data.augmentation import AugmentConfig
from lipread_core.models.adversary import AdaptConfig
from lipread_core.models.model import ModelConfig
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.settings import Fraction, flatten_settings

DecayRate = Annotated[float, Field(ge=0, lt=1)]


class Config(ModelConfig):
    """The architecture, as in `ModelConfig`, and the training settings.

    Attributes:
        seed: The seed of initialization, batch order, augmentation and dropout.
        epochs: The number of epochs. With "auto", a smaller dataset gets more epochs.
        auto_steps: The approximate number of optimizer steps if `epochs` is "auto".
        batch_size: The maximum number of examples in a batch.
        accumulate: The number of batches per optimizer step.
        optimiser: The optimizer. See `build_optimizer`.
        learning_rate: The peak learning rate.
        betas: Adam's decay rates for the first and second moments.
        weight_decay: The weight decay coefficient.
        warmup: The fraction of all steps over which the learning rate rises to its peak.
        clip_norm: The maximum norm of the gradient, or 0 for no clipping.
        share_frames: Whether to encode a clip's neighbouring words in one pass of the frontend.
        freeze_front: Whether to freeze the frontend's weights and BatchNorm statistics.
        hardest_epochs: The number of initial epochs that use only the hardest tenth of the words.
        overfit: If not 0, train and validate on the same examples, this many, as a sanity check.
        validate_every: The interval between validations, in epochs.
        keep: Whether to store the weights of the best epoch on validation, or those of the last.
            A validation split of a few clips cannot identify the best.
        augment: The augmentations.
        adapt: The settings of adaptation, which apply only if there are support datasets.
    """

    seed: int = Field(0, ge=0, lt=2**32)
    epochs: PositiveInt | Literal["auto"] = 80
    auto_steps: PositiveInt = 1900
    batch_size: PositiveInt = 32
    accumulate: PositiveInt = 1
    optimiser: Literal["adam", "adamw", "muon"] = "adam"
    learning_rate: PositiveFloat = 3e-4
    betas: tuple[DecayRate, DecayRate] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0
    warmup: Fraction = 0
    clip_norm: NonNegativeFloat = 0
    share_frames: bool = False
    freeze_front: bool = False
    hardest_epochs: NonNegativeInt = 0
    overfit: NonNegativeInt = 0
    validate_every: PositiveInt = 1
    keep: Literal["best", "last"] = "best"
    augment: AugmentConfig = AugmentConfig()
    adapt: AdaptConfig = AdaptConfig()

    @property
    def always_has_boundaries(self) -> bool:
        """Whether every training example gives the model its word boundaries."""
        return super().always_has_boundaries and not self.augment.hide_boundaries


def load_config(preset: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Load a preset, on top of the preset that it extends.

    Args:
        preset: The preset's name.
        overrides: See `apply_overrides`.

    Returns:
        The validated configuration.

    Raises:
        LipreadError: If the preset or a key is unknown, or a value is invalid.
    """
    settings = read_preset(preset)
    del settings["description"]
    parent_preset = settings.pop("extends", None)
    config = load_config(parent_preset) if parent_preset else Config()
    config = apply_overrides(config, flatten_settings(settings, flatten_lists=False))
    return apply_overrides(config, overrides or {})


def apply_overrides(config: Config, overrides: Mapping[str, Any]) -> Config:
    """Change some values of a configuration.

    Args:
        config: The configuration, which is not modified.
        overrides: New values by dotted key, such as "front.blocks" or "backs.0.width". A new
            `kind` resets its component to the defaults of that kind.

    Returns:
        A validated copy.

    Raises:
        LipreadError: If a key is unknown, or a value is invalid.
    """
    settings = config.model_dump(mode="json")
    for key, value in _order_overrides(overrides):
        try:
            _set_nested_value(settings, key, value)
        except (KeyError, IndexError, TypeError, AttributeError):
            raise _build_unknown_key_error(key, config) from None
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        first_error = error.errors()[0]
        # pydantic's location also names the member of a union, so prefer the user's key.
        location = [str(part) for part in first_error["loc"]]
        matching_keys = (key for key in overrides if set(key.split(".")) <= set(location))
        invalid_key = next(matching_keys, ".".join(location))
        if first_error["type"] == "extra_forbidden":
            raise _build_unknown_key_error(invalid_key, config) from None
        raise LipreadError(
            f"The setting {invalid_key} is not valid: {first_error['msg']}."
        ) from None


def _set_nested_value(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set the dotted `key` in `settings`, in place. A number in `key` is a list index."""
    *parent_keys, leaf_key = (int(part) if part.isdecimal() else part for part in key.split("."))
    section: Any = settings
    for parent_key in parent_keys:
        if isinstance(section, dict) and section.get(parent_key) is None:
            section[parent_key] = {}
        section = section[parent_key]
    if leaf_key == "kind" and section.get("kind") != value:
        section.clear()
    section[leaf_key] = value


def _order_overrides(overrides: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Sort the overrides by depth. A `kind` clears its section, so it precedes its siblings."""
    effective_overrides: dict[str, Any] = {}
    for key, value in overrides.items():
        # An override of a whole section supersedes earlier overrides inside that section.
        for earlier_key in list(effective_overrides):
            if earlier_key.startswith(f"{key}."):
                del effective_overrides[earlier_key]
        effective_overrides[key] = value
    keys = sorted(effective_overrides, key=lambda key: (key.count("."), not key.endswith(".kind")))
    return [(key, effective_overrides[key]) for key in keys]


def _build_unknown_key_error(key: str, config: Config) -> LipreadError:
    valid_keys = list(flatten_settings(config.model_dump()))
    suggestions = [valid_key for valid_key in valid_keys if valid_key.endswith(f".{key}")]
    if not suggestions:
        suggestions = difflib.get_close_matches(key, valid_keys, n=1)
    remedy = f"did you mean {suggestions[0]}?" if suggestions else "docs/settings.md lists them."
    return LipreadError(f"There is no setting {key!r}: {remedy}")


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Parse command-line overrides.

    Args:
        arguments: Strings of the form KEY=VALUE. A value that is not valid JSON stays a string.

    Returns:
        The values by dotted key.

    Raises:
        LipreadError: If an argument has no "=".
    """
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, separator, value = argument.partition("=")
        if not separator:
            raise LipreadError(
                f"{argument!r} is not a setting: write KEY=VALUE, such as epochs=10."
            )
        try:
            overrides[key] = json.loads(value)
        except ValueError:
            overrides[key] = value
    return overrides
