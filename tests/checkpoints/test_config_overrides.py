import pytest

from lipread_core.checkpoints.config import load_config, parse_overrides
from lipread_core.checkpoints.lookup import list_preset_names
from lipread_core.utils.errors import LipreadError


@pytest.mark.parametrize("preset", list_preset_names())
def test_load_config_accepts_preset(preset):
    assert load_config(preset).task_name in ("words", "sentences", "speaking", "frame-words")


def test_load_config_applies_dotted_overrides():
    arguments = ["epochs=3", "backs.0.kind=bigru", "backs.0.width=7", "augment.flip=False"]
    config = load_config("words", parse_overrides(arguments))
    assert config.epochs == 3
    assert config.backs[0].kind == "bigru"
    assert config.backs[0].width == 7
    assert config.augment.flip is False


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=3", "did you mean epochs"),
        ("mixup=0.2", "did you mean augment.mixup"),
        ("backs.4.width=3", "no setting"),
        ("epochs=0", "epochs is not valid"),
        ("learning_rate=0,1", "learning_rate is not valid"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_load_config_names_invalid_override(override, message):
    with pytest.raises(LipreadError, match=message):
        load_config("words", parse_overrides([override]))


def test_kind_override_preserves_earlier_overrides():
    assert load_config("words", {"backs.0.width": 7, "backs.0.kind": "bigru"}).backs[0].width == 7
