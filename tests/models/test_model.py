import pytest
import torch

from lipread_core.data.batches import Batch
from lipread_core.models.model import Model, ModelConfig
from lipread_core.text.vocabulary import Vocabulary

SMALL_RESNET = {"kind": "resnet", "channels": [8, 16], "blocks": 1, "squeeze_excite": True}


def count_parameters(**settings):
    words = [str(index) for index in range(500)]
    with torch.device("meta"):
        return Model(ModelConfig(**settings), Vocabulary(words, words)).parameter_count


def compute_logits(model, frames, lengths=None):
    return model(Batch(frames, [], [], None, lengths=lengths))


def test_parameter_count_matches_published_models():
    assert count_parameters(front={"kind": "resnet", "final_norm": False}) == 36_361_396
    assert count_parameters(backs=[{"kind": "dctcn"}]) == pytest.approx(52.5e6, abs=0.05e6)
    total_count = count_parameters(front={"kind": "resnet", "squeeze_excite": True}, backs=[])
    head_count = 513 * 500
    assert total_count - head_count == pytest.approx(11.3e6, abs=0.05e6)


@pytest.mark.parametrize(
    ("frontend", "backend"),
    [
        (SMALL_RESNET, {"kind": "bigru", "width": 8}),
        (SMALL_RESNET, {"kind": "mstcn", "width": 4}),
        (SMALL_RESNET, {"kind": "dctcn", "width": 4, "reduced": 16, "groups": 2}),
        ({"kind": "conv3d", "channels": [4, 8]}, {"kind": "bilstm", "width": 8}),
        ({"kind": "speaking-net", "width": 2}, {"kind": "transformer", "width": 16, "layers": 1}),
        ({"kind": "speaking-net", "width": 2, "surgery": "avg"}, {"kind": "lstm", "width": 8}),
    ],
)
def test_logits_are_invariant_to_padding(frontend, backend):
    torch.manual_seed(0)
    view = {"scaled": 66, "size": (66, 66), "standardise": True, "remove_still": 0.5, "window": 5}
    config = ModelConfig(view=view, front=frontend, backs=[backend], head={"kind": "frames"})
    model = Model(config, Vocabulary([], [])).double()
    frames = torch.rand(2, 12, 1, 66, 66).double()
    # Without fitted BatchNorm statistics, a deep untrained network hardly depends on its input.
    for _ in range(30):
        compute_logits(model, frames[:, :2])
    model.eval()

    padded = compute_logits(model, frames, lengths=torch.tensor([12, 7]))[1, :7]
    expected = compute_logits(model, frames[1:, :7])[0]
    unmasked = compute_logits(model, frames[1:])[0, :7]
    assert torch.allclose(padded, expected, atol=1e-5)
    assert not torch.allclose(padded, unmasked, atol=1e-5)
