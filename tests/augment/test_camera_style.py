import torch

from reid.augment.camera_style import CameraStyles


def test_camera_styles_transfer_statistics_of_output_camera():
    feature_maps = [torch.randn(50, 4, 3, 2), 3 * torch.randn(50, 4, 3, 2) + torch.randn(4, 3, 2)]
    styles = CameraStyles(2, 4, 3, 2)
    for camera in range(2):
        styles.fit_camera(camera, feature_maps[camera].split(16))
    scale, shift = styles(torch.tensor([0]), torch.tensor([1]))
    styled_maps = feature_maps[0] * scale + shift
    torch.testing.assert_close(styled_maps.mean(0), feature_maps[1].mean(0))
    torch.testing.assert_close(styled_maps.std((0, 2, 3)), feature_maps[1].std((0, 2, 3)), rtol=1e-3, atol=0)
