"""Write the store of a release, with its inputs and what that release reported, for test_released_store.py.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/stores/write_release_store.py tests/stores/release_VERSION

It writes OUTPUT.tar.xz and OUTPUT.json, and uses only the release's documented commands and Python interface.
`release_0.1.0` was written by commit e1d5823.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from orchestrator import api  # before Ultralytics, whose outbound calls it switches off

LIVE_CHANNEL_STEP = 8
PAIR_COUNTS = {"train": 12, "val": 4, "test": 4}

PROTOCOL = """\
data: {name: yolo, root: data/data.yaml}
model: {scale: n, weights: sparse.pt}
train: {imgsz: 64, batch: 4, accumulate: 1, optimizer: adamw, lr: 0.01, warmup_epochs: 0, close_mosaic: 1}
resources: {gpus: 0}
seeds: 1
"""
STUDIES = {
    "finished": """\
train.epochs: 40
evaluate.robustness: night_1
arms:
  rgb: {model: rgb}
  sim_pcsr: {model: {name: sim_pcsr, rsp: false, wr: false}}
  gated: {model._target_: gate.Gate}
  robust: {model: ir, train.robust: true}
""",
    "unfinished": "train.epochs: 3\narms:\n  early: {model: early}\n",
    "search": "model.name: ir\ntrain.epochs: 3\nsearch: {trials: 2, train.lr: {low: 0.001, high: 0.02, log: true}}\n",
}
BLOCK = """\
import torch
from torch import nn

from trainables.detectors.block import Fused
from trainables.detectors.probes import Gauge


class Gate(nn.Module):
    def __init__(self, channels, penalty=0.01):
        super().__init__()
        self.penalty = penalty
        self.gate = nn.Conv2d(2 * channels, 1, 1)
        self.gauge = Gauge("visible_weight")

    def forward(self, rgb, ir):
        weight = self.gate(torch.cat([rgb, ir], dim=1)).sigmoid()
        self.gauge(weight)
        return Fused(weight * rgb + (1 - weight) * ir, losses={"gate": self.penalty * weight.mean()})
"""


def write_dataset(root):
    """Pairs of 64 × 48 px with one object each, and thermal images of 16 bits."""
    generator = np.random.default_rng(0)
    for split, pair_count in PAIR_COUNTS.items():
        for directory in ("images", "imagesIR", "labels"):
            (root / directory / split).mkdir(parents=True)
        for index in range(pair_count):
            x, y, width, height = generator.integers((2, 2, 18, 18), (30, 16, 30, 30))
            visible = generator.integers(0, 16, (48, 64, 3), dtype=np.uint8)
            thermal = generator.integers(7000, 7016, (48, 64), dtype=np.uint16)
            visible[y : y + height, x : x + width] += 200
            thermal[y : y + height, x : x + width] += 900
            name = f"{split}/{split}{index}"
            Image.fromarray(visible).save(root / f"images/{name}.png")
            Image.fromarray(thermal).save(root / f"imagesIR/{name}.png")
            box = (x + width / 2) / 64, (y + height / 2) / 48, width / 64, height / 48
            (root / f"labels/{name}.txt").write_text("0 {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*box))
    (root / "data.yaml").write_text("train: images/train\nval: images/val\ntest: images/test\nnames: [person]\n")


def write_sparse_weights(path):
    """YOLOv8n with one live channel in eight. The others get no gradient, so trained weights compress fifty-fold."""
    from ultralytics.nn.modules import Conv
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    model = DetectionModel("yolov8n.yaml", nc=1, verbose=False)
    state = model.state_dict()
    for name, layer in model.named_modules():
        if isinstance(layer, Conv):
            is_dead = torch.arange(layer.conv.out_channels) % LIVE_CHANNEL_STEP > 0
            state[f"{name}.conv.weight"][is_dead] = 0
            state[f"{name}.bn.weight"][is_dead] = 0
        if isinstance(layer, torch.nn.Conv2d) and layer.in_channels > 3 and layer.weight.requires_grad:
            state[f"{name}.weight"][:, torch.arange(layer.in_channels) % LIVE_CHANNEL_STEP > 0] = 0
    torch.save(state, path)


def run_sweep(study, *settings, expected_status=0):
    command = [sys.executable, "-m", "orchestrator.sweep", f"{study}.yaml", *settings, "--json", "summary.json"]
    assert subprocess.run(command).returncode == expected_status
    summary = json.loads(Path("summary.json").read_text())
    fields = ("key", "arm", "seed", "point", "status", "epochs", "weights_digest")
    return {"id": summary["study"], "trials": [{name: trial[name] for name in fields} for trial in summary["trials"]]}


def read_top_scores(key):
    boxes = api.load_detector(key, device="cpu")(
        "data/images/test/test0.png", "data/imagesIR/test/test0.png", confidence=0.001
    )
    return [box.score for box in boxes[:3]]


def plan_built_in_studies():
    plans = {}
    for path in sorted(Path(api.__file__).with_name("studies").glob("*.yaml")):
        summary = api.plan(path.stem, "store=empty").summary
        plans[path.stem] = {"id": summary["study"], "keys": [trial["key"] for trial in summary["trials"]]}
    return plans


def normalize_member(member):
    if Path(member.name).name in ("report", "report.json", "mirrored", "mlflow.db", "artifacts"):
        return None  # derived from the other files, and they name the directory that they were written in
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(output):
    write_dataset(Path("data"))
    write_sparse_weights("sparse.pt")
    Path("gate.py").write_text(BLOCK)
    for name, text in STUDIES.items():
        Path(f"{name}.yaml").write_text(PROTOCOL + text)
    studies = {
        "finished": run_sweep("finished"),
        "unfinished": run_sweep("unfinished", "resources.gpu_hours=1e-9", expected_status=1),
        "search": run_sweep("search"),
    }
    expected = {
        "libraries": {name: version(name) for name in ("torch", "torchvision", "timm", "ultralytics-opencv-headless")},
        "studies": studies,
        "top_scores": {trial["key"]: read_top_scores(trial["key"]) for trial in studies["finished"]["trials"]},
        "packs": sorted(path.name for path in Path("cache/packs").iterdir()),
        "built_in_studies": plan_built_in_studies(),
    }
    Path(f"{output}.json").write_text(json.dumps(expected, indent=1) + "\n")
    with tarfile.open(f"{output}.tar.xz", "w:xz") as archive:
        for name in ("store", "data", "sparse.pt", "gate.py", *(f"{name}.yaml" for name in STUDIES)):
            archive.add(name, filter=normalize_member)


if __name__ == "__main__":
    output_path = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ |= {"ORCHESTRATOR_STORE": f"{directory}/store", "ORCHESTRATOR_CACHE": f"{directory}/cache"}
        main(output_path)
