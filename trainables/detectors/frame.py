"""The two-stream frame: two YOLOv8 backbones, a fusion block at each of P3, P4 and P5, then YOLOv8's neck and head."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy

import torch
from torch import Tensor, nn
from ultralytics.utils.torch_utils import initialize_weights

from trainables.data.batches import Targets
from trainables.detectors.block import STRIDES, BlockFactory, call_block
from trainables.detectors.detector import modality_input
from trainables.detectors.seeding import scope
from trainables.detectors.yolo import BACKBONE, TAPS, LevelMaps, YoloDetector, named_part, output_channels, yolo_layers

LEVELS = dict(zip(TAPS, STRIDES, strict=True))  # the level's name, by its backbone layer


def use_yolo_batch_norm(module: nn.Module) -> None:
    """The epsilon and momentum that it would get inside Ultralytics, whose in-place activations it is spared."""
    initialize_weights(nn.ModuleList(layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)))


class TwoStream(YoloDetector):
    """`inserts` puts a module, built from its channels, after the numbered layer of each backbone."""

    def __init__(
        self,
        make_block: BlockFactory,
        scale: str,
        classes: int,
        inserts: Mapping[int, Callable[[int], nn.Module]] | None = None,
    ) -> None:
        layers = yolo_layers(scale, classes)
        super().__init__(layers)
        self.rgb = named_part("rgb", layers, BACKBONE)
        self.ir = named_part("ir", deepcopy(layers[: len(BACKBONE)]), BACKBONE)
        self.fusion = nn.ModuleDict()
        for number, level in LEVELS.items():
            with scope(f"fusion.{level}"):
                self.fusion[level] = make_block(output_channels(layers[number]), STRIDES[level])
        self.inserts = nn.ModuleDict()
        for number, make_insert in (inserts or {}).items():
            for name in (f"rgb{number}", f"ir{number}"):
                with scope(f"inserts.{name}"):
                    self.inserts[name] = make_insert(output_channels(layers[number]))
        use_yolo_batch_norm(self)

    def levels(self, images: Tensor, targets: Targets | None) -> tuple[LevelMaps, Mapping[str, Tensor]]:
        rgb, ir = modality_input(images, "rgb"), modality_input(images, "ir")
        maps = {}
        losses = defaultdict(list)
        for number in BACKBONE:
            rgb, ir = self.rgb[str(number)](rgb), self.ir[str(number)](ir)
            if f"rgb{number}" in self.inserts:
                rgb, ir = self.inserts[f"rgb{number}"](rgb), self.inserts[f"ir{number}"](ir)
            if level := LEVELS.get(number):
                fused = call_block(self.fusion[level], rgb, ir, images, targets)
                maps[number] = fused.map
                rgb, ir = fused.streams or (rgb, ir)
                for name, loss in fused.losses.items():
                    losses[name].append(loss)
        return maps, {name: torch.stack(values).mean() for name, values in losses.items()}
