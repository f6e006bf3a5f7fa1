"""What every detector built on YOLO shares: Ultralytics' layers, and YOLO's loss and suppression."""

from abc import abstractmethod
from collections.abc import Container, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.tasks import parse_model
from ultralytics.utils import ROOT, YAML
from ultralytics.utils.torch_utils import initialize_weights

from trainables.data.batches import Targets
from trainables.detectors.detector import Detector, LoadCounts, Suppression
from trainables.detectors.pretrained import load_layers
from trainables.detectors.seeding import scope
from trainables.detectors.suppression import suppress
from trainables.detectors.yolo_loss import yolo_losses
from trainables.tensors import Tensors

# Layers keep their numbers from Ultralytics' YAML files. YOLOv5's backbone is numbered as YOLOv8's is.
BACKBONE = range(10)
TAPS = {4: 8, 6: 16, 9: 32}  # the backbone layers that feed the neck, and their strides

LevelMaps = dict[int, Tensor]  # by the number of the layer that the neck expects them from


def yolo_layers(scale: str, classes: int, *, version: str = "v8", input_channels: int = 3) -> list[Any]:
    description = YAML.load(ROOT / f"cfg/models/{version}/yolo{version}.yaml") | {"scale": scale, "nc": classes}
    layers, _ = parse_model(description, ch=input_channels, verbose=False)
    initialize_weights(layers)  # despite its name, this sets batch norm's epsilon and momentum
    for layer in layers.modules():
        if isinstance(layer, nn.SiLU):
            layer.inplace = False  # in place, autograd first copies the input, which it needs
    return list(layers)


def named_part(name: str, layers: list[Any], numbers: range) -> nn.ModuleDict:
    """Some of YOLO's layers, each with initial weights drawn for its own name."""
    part = nn.ModuleDict({str(number): layers[number] for number in numbers})
    for path, module in part.named_modules(prefix=name):
        if isinstance(module, nn.Conv2d) and module.weight.requires_grad:
            with scope(path):
                module.reset_parameters()
    return part


def output_channels(layer: Any) -> int:
    """Of a C2f or an SPPF."""
    return layer.cv2.conv.out_channels


def run_part(part: nn.Module, x: Tensor, keep: Container[int] = TAPS) -> LevelMaps:
    """Run consecutive backbone layers, and return the outputs of those in `keep`."""
    maps = {}
    for number, layer in part.named_children():
        x = layer(x)
        if int(number) in keep:
            maps[int(number)] = x
    return maps


class YoloDetector(Detector):
    """YOLO's neck, head and loss. A subclass supplies the three maps that enter the neck."""

    def __init__(self, layers: list[Any]) -> None:
        super().__init__()
        self._head_number = len(layers) - 1
        self.neck = named_part("neck", layers, range(len(BACKBONE), self._head_number))
        self.head = named_part("head", layers, range(self._head_number, len(layers)))
        head = layers[-1]
        head.stride = torch.tensor(list(TAPS.values()), dtype=torch.float32)
        head.dynamic = True  # otherwise it caches anchors, and keeps them on the device where it first ran
        head.bias_init()

    @abstractmethod
    def levels(self, images: Tensor, targets: Targets | None) -> tuple[LevelMaps, Mapping[str, Tensor]]:
        """The maps for the neck and, given targets, any losses beside YOLO's."""

    def forward(self, images: Tensor) -> Any:
        return self._neck_and_head(self.levels(images, None)[0])

    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        maps, extra_losses = self.levels(images, targets)
        output = self._neck_and_head(maps)
        return yolo_losses(output if self.training else output[1], TAPS.values(), targets) | dict(extra_losses)

    def detect(self, images: Tensor, suppression: Suppression) -> list[Tensor]:
        output = self(images)
        return suppress(output[0] if isinstance(output, tuple) else output, suppression)

    def load_pretrained(self, weights: Tensors) -> LoadCounts:
        return load_layers(self, weights, class_branch=f"{self._head_number}.cv3.")

    def _neck_and_head(self, maps: LevelMaps) -> Any:
        outputs = dict(maps)
        layer: Any
        for layer in (*self.neck.values(), *self.head.values()):
            sources = [layer.f] if isinstance(layer.f, int) else layer.f
            inputs = [outputs[layer.i - 1 if source == -1 else source] for source in sources]
            outputs[layer.i] = layer(inputs[0] if isinstance(layer.f, int) else inputs)
        return outputs[self._head_number]
