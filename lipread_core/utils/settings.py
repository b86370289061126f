"""The base class of every config section, and conversion to dotted keys."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Fraction = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """An immutable config section that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def flatten_settings(settings: Mapping[str, Any], flatten_lists: bool = True) -> dict[str, Any]:
    """Flatten nested settings, such as {"head": {"beam": 8}}, to {"head.beam": 8}.

    Args:
        settings: The nested settings.
        flatten_lists: Whether to flatten lists of mappings too, with keys such as "backs.0.width".

    Returns:
        The value of each dotted key.
    """
    flat_settings: dict[str, Any] = {}
    for key, value in settings.items():
        is_section_list = isinstance(value, list | tuple) and value and isinstance(value[0], dict)
        if flatten_lists and is_section_list:
            value = {str(index): item for index, item in enumerate(value)}
        if isinstance(value, dict):
            for nested_key, nested_value in flatten_settings(value, flatten_lists).items():
                flat_settings[f"{key}.{nested_key}"] = nested_value
        else:
            flat_settings[key] = value
    return flat_settings
