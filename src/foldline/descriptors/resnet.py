"""Implement the papers' network: a ResNet34 whose last two stages are dilated, so that it has a stride of 8."""

import torch
from torch import nn
from torchvision.models import resnet34

from foldline.descriptors.backbone import BackboneSettings


class ResNet(nn.Module):
    """This class is a pretrained, dilated ResNet34 with a 1 x 1 convolution to `output_channels`."""

    learning_rate_scale = 0.3
    width = 512

    def __init__(self, backbone: BackboneSettings, output_channels: int) -> None:
        super().__init__()
        classifier = resnet34()
        classifier.load_state_dict(backbone.load_weights())
        _replace_stride_with_dilation(classifier.layer3, 2)
        _replace_stride_with_dilation(classifier.layer4, 4)
        self.pretrained = nn.Sequential(*list(classifier.children())[:-2])
        self.output = nn.Conv2d(self.width, output_channels, 1)

    def forward(self, images: torch.Tensor, patch_indices: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the output maps and the pooled features of the normalised, channels-first `images`.

        `patch_indices` is ignored, because convolutions cannot skip patches.
        """
        features = self.pretrained(images)
        return self.output(features), features.mean((2, 3))


def _replace_stride_with_dilation(stage: nn.Module, dilation: int) -> None:
    for layer in stage.modules():
        if isinstance(layer, nn.Conv2d):
            layer.stride = (1, 1)
            if layer.kernel_size == (3, 3):
                layer.dilation = (dilation, dilation)
                layer.padding = (dilation, dilation)
