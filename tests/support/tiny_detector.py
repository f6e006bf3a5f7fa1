"""A three-layer detector for tests of the training loop."""

import torch
from torch import nn

from trainables.detectors.detector import Detector, ModelSettings


class Tiny(ModelSettings):
    def assemble(self, classes):
        return TinyDetector()


class TinyDetector(Detector):
    """Regresses each image's object count. It has all three parameter groups: weights, norm weights and biases."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(4, 8, 8, 8), nn.BatchNorm2d(8), nn.SiLU(), nn.Conv2d(8, 1, 1))

    def forward(self, images):
        return self.layers(images).float().mean(dim=(1, 2, 3))

    def losses(self, images, targets):
        return {"count": (self(images) - torch.bincount(targets.image, minlength=len(images))).square().mean()}

    def detect(self, images, suppression):
        return [torch.zeros(0, 6) for _ in images]
