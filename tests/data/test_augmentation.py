import torch

from lipread_core.data.augmentation import AugmentConfig, preprocess_frames
from lipread_core.data.preprocessing import View


def test_augmentation_is_constant_over_time_and_relative_to_centre_crop():
    torch.manual_seed(0)
    view = View(scaled=20, size=(8, 12))
    frames = torch.randint(256, (4, 1, 1, 20, 20)).expand(-1, 3, -1, -1, -1)
    centre_crop = preprocess_frames(frames, view)

    identity_warp = preprocess_frames(frames, view, AugmentConfig(shift=1e-9))
    assert torch.allclose(identity_warp, centre_crop, atol=1e-4)

    augment = AugmentConfig(flip=True, shift=0.1, rotate=10, gamma=0.3)
    augmented = preprocess_frames(frames, view, augment)
    assert torch.equal(augmented[:, 0], augmented[:, 2])
    assert not torch.allclose(augmented, centre_crop, atol=0.1)
