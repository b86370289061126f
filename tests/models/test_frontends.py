import torch

from lipread_core.checkpoints.config import load_config
from lipread_core.data.preprocessing import View
from lipread_core.models.frontends.speaking_net import SpeakingNetConfig
from lipread_core.utils.pretrained import load_imagenet_weights


def test_speaking_network_shape_and_surgery_match_paper():
    view = View(scaled=160, size=(160, 160), crop={"colour": True})
    full_network = SpeakingNetConfig(surgery="none").build(view)
    reduced_network = SpeakingNetConfig(surgery="max").build(view)
    called_layers = []
    for number, stage in enumerate(reduced_network.stages, start=1):
        stage.register_forward_hook(lambda *_, number=number: called_layers.append(number))
    for network in full_network, reduced_network:
        assert network(torch.zeros(1, 3, 3, 160, 160), None).shape == (1, 3, 512 * 3 * 3)
    assert called_layers == [1, 2, 3, 4, 5, 7, 8, 11]


def test_imagenet_features_match_reference_resnet(model_hub):
    from transformers import ResNetConfig, ResNetModel

    config = load_config("paper-b-sentences-resnet")
    frontend = config.front.build(config.view).eval()
    weights = load_imagenet_weights(config.front.pretrained)
    frontend.load_state_dict(weights)

    channels = [64, 128, 256, 512]
    reference_config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=channels)
    reference = ResNetModel(reference_config).eval()
    for is_shortcut in True, False:  # The two state dicts differ only in the shortcuts' positions.
        reference_tensors = [
            tensor
            for key, tensor in reference.state_dict().items()
            if ("shortcut" in key) == is_shortcut
        ]
        keys = [key for key in frontend.state_dict() if ("downsample" in key) == is_shortcut]
        for tensor, key in zip(reference_tensors, keys, strict=True):
            tensor.copy_(weights[key].reshape(tensor.shape))

    images = torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        expected = reference(images).pooler_output.flatten(1)
        assert torch.allclose(frontend(images[None], None)[0], expected, atol=1e-4)
