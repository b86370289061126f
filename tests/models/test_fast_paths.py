import copy
import itertools
import pickle

import pytest
import torch
from torch import nn

from lipread_core.checkpoints.weights import load_model
from lipread_core.data.preprocessing import View
from lipread_core.models import fast_paths
from lipread_core.models.backends.recurrent import RecurrentConfig
from lipread_core.models.backends.tcn import DCTCNConfig, MSTCNConfig
from lipread_core.models.fast_paths import apply_fast_paths, build_inference_copy
from lipread_core.models.frontends.conv3d import Conv3dConfig
from lipread_core.models.frontends.resnet import ResNetConfig
from lipread_core.models.frontends.speaking_net import SpeakingNetConfig
from lipread_core.utils.device import resolve_device

VIEW = View(scaled=66, size=(66, 66), crop={"colour": True})
FRAMES_SHAPE = (2, 5, 3, 66, 66)
FEATURES_SHAPE = (3, 7, 4)
NETWORK_CONFIGS = {
    "resnet": ResNetConfig(channels=(4, 8), blocks=1, squeeze_excite=True, dropblock=0.1),
    "resnet-prelu": ResNetConfig(channels=(4, 8), blocks=1, activation="prelu", stem=(1, 1)),
    "conv3d": Conv3dConfig(channels=(4, 8), cells=2),
    "speaking-net": SpeakingNetConfig(width=2),
    "bigru": RecurrentConfig(width=5, layers=2),
    "mstcn": MSTCNConfig(width=4, dilations=(1, 2), activation="prelu"),
    "dctcn": DCTCNConfig(width=4, reduced=16, groups=2),
}


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture(params=["channels-last", "spatial-major"])
def layout(request, monkeypatch):
    """Force the bf16 layout in float64, so that results can be compared without rounding."""
    if request.param == "spatial-major":
        monkeypatch.setattr(fast_paths, "should_use_spatial_major_layout", lambda x: x.dim() == 4)


def build_network_and_input(name):
    config = NETWORK_CONFIGS[name]
    if isinstance(config, RecurrentConfig | MSTCNConfig | DCTCNConfig):
        return config.build(FEATURES_SHAPE[2], 0.2).double(), torch.randn(FEATURES_SHAPE).double()
    return config.build(VIEW).double(), torch.randn(FRAMES_SHAPE).double()


def build_fast_copy(network):
    fast_network = copy.deepcopy(network)
    apply_fast_paths(fast_network)
    return fast_network


def list_types(network):
    return [type(module) for module in network.modules()]


def compute_outputs_and_gradients(network, x, *arguments):
    torch.manual_seed(0)  # Both forms must draw the same dropout masks.
    x = x.clone().requires_grad_()
    outputs = network(x, *arguments)
    if not isinstance(outputs, tuple):
        outputs = (outputs,)
    loss = sum(output.sin().sum() for output in outputs)
    gradients = torch.autograd.grad(loss, [x, *network.parameters()])
    return [*outputs, *gradients, *network.buffers()]


def assert_fast_form_matches(network, x, *arguments):
    actual = compute_outputs_and_gradients(build_fast_copy(network), x, *arguments)
    expected = compute_outputs_and_gradients(network, x, *arguments)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("name", NETWORK_CONFIGS)
def test_fast_network_matches_plain_network(layout, name, is_padded):
    network, x = build_network_and_input(name)
    lengths = x.shape[1] - torch.arange(len(x)) if is_padded else None
    assert list_types(build_fast_copy(network)) != list_types(network)
    assert_fast_form_matches(network, x, lengths)


@pytest.mark.parametrize(
    ("layer", "input_shape"),
    [
        (nn.Conv1d(3, 4, 3, stride=2, padding=3, dilation=2), (2, 3, 9)),
        (nn.Conv1d(3, 4, 3), (3, 9)),
        (nn.Conv2d(3, 4, (3, 5), stride=(1, 2), padding=(0, 2)), (2, 3, 8, 9)),
        (nn.Conv2d(3, 4, 1, stride=(2, 3)), (2, 3, 8, 9)),
        (nn.Conv2d(3, 4, 1, stride=2, padding=1), (2, 3, 8, 9)),
        (nn.Conv2d(3, 4, 1, stride=2), (3, 8, 9)),
        (nn.Conv3d(1, 4, (5, 7, 7), (1, 2, 2), (2, 3, 3)), (2, 1, 6, 20, 24)),
        (nn.Conv3d(3, 4, (2, 3, 1), (1, 2, 1), (0, 1, 0)), (2, 3, 6, 8, 9)),
        (nn.Conv3d(3, 4, 3), (3, 6, 8, 9)),
        (nn.BatchNorm1d(3), (2, 3, 9)),
        (nn.BatchNorm1d(3), (5, 3)),
        (nn.BatchNorm2d(3), (2, 3, 8, 9)),
        (nn.MaxPool2d(2, ceil_mode=True), (2, 3, 8, 9)),
        (nn.AdaptiveAvgPool2d(1), (2, 3, 8, 9)),
        (nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1)), (2, 3, 8, 9)),
        (nn.GRU(4, 5, 2, batch_first=True, bidirectional=True, dropout=0.3), (3, 7, 4)),
        (nn.GRU(4, 5, batch_first=True, bidirectional=True), (7, 4)),
    ],
    ids=str,
)
def test_fast_layer_matches_plain_layer(layout, layer, input_shape):
    layer = copy.deepcopy(layer).double()
    assert type(build_fast_copy(layer)) is not type(layer)
    assert_fast_form_matches(layer, torch.randn(input_shape).double())


def test_fast_gru_uses_initial_state():
    layer = nn.GRU(4, 5, batch_first=True, bidirectional=True).double()
    assert_fast_form_matches(layer, torch.randn(3, 7, 4).double(), torch.randn(2, 3, 5).double())


class CustomConv(nn.Conv2d):
    pass


class CustomFrontend(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))

    def forward(self, x):
        return self.layers(x).view(len(x), -1)


@pytest.mark.parametrize(
    "layer",
    [
        CustomConv(4, 4, 3),
        nn.Conv1d(4, 4, 3, padding=1, padding_mode="reflect"),
        nn.Conv2d(4, 4, 3, groups=2),
        nn.Conv2d(4, 4, 3, dilation=2),
        nn.Conv2d(4, 4, 3, padding="same"),
        nn.Conv3d(4, 4, 3, stride=2),
        nn.MaxPool2d(2, return_indices=True),
        nn.AdaptiveAvgPool2d(2),
        nn.GRU(4, 4, batch_first=True),
        nn.GRU(4, 4, bidirectional=True),
        nn.GRU(4, 4, batch_first=True, bidirectional=True, bias=False),
        nn.Sequential(nn.SiLU(), nn.MaxPool2d(2)),
    ],
    ids=str,
)
def test_apply_fast_paths_skips_unsupported_layer(layer):
    assert type(build_fast_copy(layer)) is type(layer)


def test_apply_fast_paths_skips_layers_of_external_class():
    network = CustomFrontend().double()
    assert list_types(build_fast_copy(network)) == list_types(network)
    assert_fast_form_matches(network, torch.randn(2, 3, 8, 9).double())


def test_fast_sequential_does_not_reorder_replaced_activation():
    layers = build_fast_copy(nn.Sequential(nn.ReLU(), nn.MaxPool2d(2)))
    layers[0] = nn.SiLU()
    x = -torch.rand(2, 3, 8, 8) * 5
    assert torch.equal(layers(x), layers[1](layers[0](x)))


@pytest.mark.parametrize("name", NETWORK_CONFIGS)
def test_apply_fast_paths_preserves_parameters_and_random_state(name):
    network, _ = build_network_and_input(name)
    parameter_ids = [id(parameter) for parameter in network.parameters()]
    state_dict = copy.deepcopy(network.state_dict())
    random_state = torch.get_rng_state()

    apply_fast_paths(network)
    fast_types = list_types(network)
    apply_fast_paths(network)

    assert list_types(network) == fast_types
    assert [id(parameter) for parameter in network.parameters()] == parameter_ids
    assert list(network.state_dict()) == list(state_dict)
    torch.testing.assert_close(network.state_dict(), state_dict, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("name", NETWORK_CONFIGS)
def test_fast_paths_survive_deepcopy_and_pickling(name):
    network, x = build_network_and_input(name)
    apply_fast_paths(network.eval())
    expected_strides = [parameter.stride() for parameter in network.parameters()]
    for duplicate in copy.deepcopy(network), pickle.loads(pickle.dumps(network)):
        assert list_types(duplicate) == list_types(network)
        assert [parameter.stride() for parameter in duplicate.parameters()] == expected_strides
        assert torch.equal(duplicate(x, None), network(x, None))


@pytest.mark.parametrize(("kernel_size", "stride"), [(1, 2), (3, 1), (3, 2), (5, 2), (7, 2)])
def test_bf16_convolution_matches_fp32_for_all_feature_map_sizes(kernel_size, stride):
    shapes = itertools.product([5, 32], [1, 2, 3, 4, 5, 7, 8], [2, 3, 7, 10])
    for in_channels, height, width in shapes:
        layer = nn.Conv2d(in_channels, 16, kernel_size, stride, kernel_size // 2, bias=False)
        apply_fast_paths(layer)
        x = torch.randn(height, width, 29, in_channels).permute(2, 3, 0, 1)
        results = []
        for dtype in torch.float32, torch.bfloat16:
            inputs = x.to(dtype).requires_grad_()
            output = layer.to(dtype)(inputs)
            gradients = torch.autograd.grad(output.square().sum(), [inputs, layer.weight])
            results.append([output, *gradients])
        for expected, actual in zip(*results, strict=True):
            assert (expected - actual).norm() < 0.03 * expected.norm(), (in_channels, height, width)


@pytest.mark.parametrize("name", NETWORK_CONFIGS)
def test_build_inference_copy_folds_batch_norm_after_each_convolution(name):
    network, x = build_network_and_input(name)
    network(x, None)  # Move the running statistics away from their initial values.
    network.eval()
    folded = build_inference_copy(network, lambda module: module(x, None), torch.float64)

    torch.testing.assert_close(folded(x + 1, None), network(x + 1, None))
    remaining_norms = {
        module_name
        for module_name, module in folded.named_modules()
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
    }
    assert remaining_norms <= {"norm"}  # The final BatchNorm follows no convolution.


def test_folded_model_tracks_updated_weights(tiny_run):
    model = load_model(tiny_run.directory, resolve_device("cpu", "fp32"))
    view = model.config.view
    batch = tiny_run.clip(tiny_run.predictions.iloc[0]).build_batch(view).preprocess(view, "cpu")
    for _ in range(2):
        assert torch.allclose(model.folded(batch), model(batch), atol=1e-4)
        model.train().frontend.stem.norm.bias.data += 1
        model.eval()
    assert not any(isinstance(module, nn.BatchNorm2d) for module in model.folded.modules())
