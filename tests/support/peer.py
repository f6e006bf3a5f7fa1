"""Stock Ultralytics, as the reference for our loop."""

import io
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from PIL import Image
from ultralytics import YOLO, utils
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.ops import xyxy2xywh


def stock_model(classes, scale="n"):
    model = DetectionModel(f"yolov8{scale}.yaml", nc=classes, verbose=False)
    model.args = utils.DEFAULT_CFG
    return model


def write_checkpoint(path, name="yolov8n.yaml"):
    """Eighty classes, as official weights have, with every tensor distinct from a fresh model's."""
    torch.manual_seed(1)
    model = YOLO(name)
    for tensor_name, tensor in model.model.state_dict().items():
        if tensor.is_floating_point() and "dfl" not in tensor_name:
            tensor += 0.01 + 0.01 * torch.rand_like(tensor)
    model.save(path)
    return path


def as_stock_names(state):
    return {"model." + name.partition(".")[2]: tensor for name, tensor in state.items()}


def as_stock_batch(batch):
    images, targets = batch
    height, width = images.shape[2:]
    return {
        "img": images[:, :3].contiguous(memory_format=torch.channels_last),
        "batch_idx": targets.image.float(),
        "cls": targets.classes.float()[:, None],
        "bboxes": xyxy2xywh(targets.boxes) / torch.tensor([width, height, width, height]),
    }


def stock_trainer(folder, split, classes, kind=DetectionTrainer, **settings):
    """Ultralytics' trainer on the visible images of `split`."""
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    for pair in split.pairs:
        source = pair.rgb.source
        if isinstance(source, str):
            shutil.copyfile(source, folder / "images" / Path(source).name)
        else:
            Image.open(io.BytesIO(source)).save(folder / "images" / f"{pair.name}.png")
        boxes = xyxy2xywh(pair.boxes[:, 1:]) / ([pair.rgb.width, pair.rgb.height] * 2)
        lines = [f"{int(label)} {' '.join(map(str, box))}" for label, box in zip(pair.boxes[:, 0], boxes, strict=True)]
        (folder / "labels" / f"{pair.name}.txt").write_text("\n".join(lines))
    data = folder / "data.yaml"
    data.write_text(yaml.safe_dump({"path": str(folder), "train": "images", "val": "images", "names": list(classes)}))

    fixed = {"model": "yolov8n.yaml", "data": str(data), "project": str(folder), "device": "cpu", "cos_lr": True}
    fixed |= {"pretrained": False, "plots": False, "val": False, "amp": False, "deterministic": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ultralytics.data.utils.check_font", lambda *_: None)  # it would download one
        patch.setattr("ultralytics.utils.callbacks.add_integration_callbacks", lambda _: None)
        return kind(overrides=fixed | settings)
