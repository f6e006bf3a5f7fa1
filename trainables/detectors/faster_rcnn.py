"""Faster R-CNN (Ren et al., 2015) on one modality, from torchvision's parts."""

from typing import Any

from torch import Tensor, nn

from trainables.detectors.detector import Detector, Suppression
from trainables.detectors.resnet_fpn import ResNetFpn, TorchvisionDetector

ROI_SIDE = 7
FEWER_REGIONS = {
    "rpn_pre_nms_top_n_train": 200,
    "rpn_post_nms_top_n_train": 200,
    "rpn_pre_nms_top_n_test": 100,
    "rpn_post_nms_top_n_test": 100,
    "box_batch_size_per_image": 64,
}


class FasterRcnn(ResNetFpn):
    def assemble(self, classes: int) -> Detector:
        from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNConvFCHead, FastRCNNPredictor
        from torchvision.models.detection.rpn import AnchorGenerator, RPNHead

        anchors = AnchorGenerator([(side,) for side in self.anchor_sides], [(0.5, 1.0, 2.0)] * len(self.anchor_sides))
        convolutions, hidden = [] if self.small else [self.width] * 4, 4 * self.width
        network = FasterRCNN(
            self.backbone(range(1, 5), norm_layer=nn.BatchNorm2d),
            rpn_anchor_generator=anchors,
            rpn_head=RPNHead(self.width, anchors.num_anchors_per_location()[0], conv_depth=2),
            box_head=FastRCNNConvFCHead((self.width, ROI_SIDE, ROI_SIDE), convolutions, [hidden], nn.BatchNorm2d),
            box_predictor=FastRCNNPredictor(hidden, classes + 1),
            **(FEWER_REGIONS if self.small else {}),
        )
        return FasterRcnnDetector(network, self.modality, first_label=1)  # 0 is its background


class FasterRcnnDetector(TorchvisionDetector):
    def forward(self, images: Tensor) -> Any:
        """The proposals' own suppression is part of the network."""
        network, heads = self.network, self.network.roi_heads
        batch, _ = network.transform(self.inputs(images))
        maps = network.backbone(batch.tensors)
        proposals, _ = network.rpn(batch, maps)
        return heads.box_predictor(heads.box_head(heads.box_roi_pool(maps, proposals, batch.image_sizes)))

    def suppress_by(self, suppression: Suppression) -> None:
        heads = self.network.roi_heads
        heads.score_thresh, heads.nms_thresh = suppression.confidence, suppression.iou
        heads.detections_per_img = suppression.max_detections
