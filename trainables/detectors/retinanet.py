"""RetinaNet (Lin et al., 2017) on one modality, from torchvision's parts."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from trainables.detectors.detector import Detector, Suppression
from trainables.detectors.resnet_fpn import ResNetFpn, TorchvisionDetector


class RetinaNet(ResNetFpn):
    def assemble(self, classes: int) -> Detector:
        from torchvision.models.detection import retinanet
        from torchvision.ops.feature_pyramid_network import LastLevelP6P7

        sizes = [tuple(int(side * 2 ** (third / 3)) for third in range(3)) for side in self.anchor_sides]
        anchors = retinanet.AnchorGenerator(sizes, [(0.5, 1.0, 2.0)] * len(sizes))
        norm = partial(nn.GroupNorm, self.width // 8)
        head = retinanet.RetinaNetHead(self.width, anchors.num_anchors_per_location()[0], classes, norm)
        head.regression_head._loss_type = "giou"  # as torchvision sets it for its v2 model
        backbone = self.backbone(range(2, 5), extra_blocks=LastLevelP6P7(self.stage_channels(4), self.width))
        network = retinanet.RetinaNet(backbone, classes, anchor_generator=anchors, head=head)
        return RetinaNetDetector(network, self.modality, first_label=0)


class RetinaNetDetector(TorchvisionDetector):
    def forward(self, images: Tensor) -> Any:
        batch, _ = self.network.transform(self.inputs(images))
        return self.network.head(list(self.network.backbone(batch.tensors).values()))

    def suppress_by(self, suppression: Suppression) -> None:
        self.network.score_thresh, self.network.nms_thresh = suppression.confidence, suppression.iou
        self.network.detections_per_img = suppression.max_detections
