"""Every detector at scale n. A new file under conf/model joins the contract suite by itself."""

from pathlib import Path

import pytest
import yaml

from trainables.detectors.cefd_daf import CefdDaf
from trainables.detectors.faster_rcnn import FasterRcnn
from trainables.detectors.retinanet import RetinaNet
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.detectors.yolov5 import Yolov5
from trainables.numerics.identifiers import import_class


def _by_default(path):
    return import_class(yaml.safe_load(path.read_text())["_target_"])(scale="n")


CONF = Path(__file__).parents[2] / "orchestrator/conf/model"
DETECTORS = {path.stem: _by_default(path) for path in sorted(CONF.glob("*.yaml"))}
VARIANTS = {
    "m1": SimPcsr(scale="n", rt=False, rsp=False, wr=False),
    "m2": SimPcsr(scale="n", rsp=False, wr=False),
    "m3": SimPcsr(scale="n", wr=False),
    "m4": SimPcsr(scale="n", rsp=False),
    "p4": SimPcsr(scale="n", sim_level="p4", pcsr_level="p4"),
    "p5": SimPcsr(scale="n", sim_level="p5", pcsr_level="p5"),
    "apart": SimPcsr(scale="n", sim_level="p3", pcsr_level="p5"),
    "pcsr_alone": SimPcsr(scale="n", ti=False),
    "sobel": CefdDaf(scale="n", cefd=False, daf=False, sobel=True),
    "cefd": CefdDaf(scale="n", daf=False, edge_loss=False),
    "daf": CefdDaf(scale="n", cefd=False),
    "no_edge_loss": CefdDaf(scale="n", edge_loss=False),
    "yolov5_ir": Yolov5(scale="n", modality="ir"),
    "faster_rcnn_ir": FasterRcnn(scale="n", modality="ir"),
    "retinanet_ir": RetinaNet(scale="n", modality="ir"),
}
MODELS = DETECTORS | VARIANTS

every_detector = pytest.mark.parametrize("model", DETECTORS.values(), ids=DETECTORS)
REPLAYABLE = {name: model for name, model in DETECTORS.items() if model.replayable}
every_replayable_detector = pytest.mark.parametrize("model", REPLAYABLE.values(), ids=REPLAYABLE)
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
