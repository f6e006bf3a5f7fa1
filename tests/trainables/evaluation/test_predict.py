import pytest
import torch
from torch import nn

from tests.support.datasets import draw, make_llvip, voc_xml
from tests.support.trials import CPU
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.llvip import Llvip
from trainables.evaluation.predict import predict


class FindsTheBrightPatch(nn.Module):
    def detect(self, images, suppression):
        assert images.shape[2] % 32 == images.shape[3] % 32 == 0
        corners = [(image.amin(dim=0) > 0.5).nonzero().flip(1).aminmax(dim=0) for image in images]
        return [torch.tensor([[*low, *(high + 1), 0.9, 0], [torch.nan] * 6]) for low, high in corners]


def test_boxes_come_back_in_the_source_images_pixels(tmp_path):
    root = make_llvip(tmp_path / "llvip", test=5)
    for seed, modality in enumerate(("visible", "infrared")):
        draw(root / modality / "test/190001.jpg", [(10, 30, 40, 70)], size=(50, 90), seed=seed)
    (root / "Annotations/190001.xml").write_text(voc_xml((10, 30, 40, 70)))
    split = load_dataset(Llvip(root=str(root))).test

    detections = predict(FindsTheBrightPatch(), Pack(split, 288), batch=2, limit=300, device=CPU)
    for number, (row, pair) in enumerate(zip(detections.tolist(), split.pairs, strict=True), start=1):
        _, x1, y1, x2, y2 = pair.boxes[0].tolist()
        assert row[1:5] == pytest.approx([x1, y1, x2 - x1, y2 - y1], abs=0.6)
        assert (row[0], row[6]) == (number, 1)
