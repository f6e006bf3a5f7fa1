"""The built-in detectors' stored identifiers, which stay the same when a class is renamed or its file is moved."""

import pkgutil
from typing import Any, NamedTuple


class BuiltInDetector(NamedTuple):
    import_path: str  # of its settings class today, within trainables.detectors
    components: tuple[str, ...]


PACKAGE = "trainables.detectors"

# By `model._target_`, which recipes hash and stores hold. Never change a key of this table.
BUILT_IN_DETECTORS = {
    f"{PACKAGE}.add.Add": BuiltInDetector("add.Add", ("yolo", "add")),
    f"{PACKAGE}.cbam.Cbam": BuiltInDetector("cbam.Cbam", ("yolo", "concat", "cbam")),
    f"{PACKAGE}.cefd_daf.CefdDaf": BuiltInDetector("cefd_daf.CefdDaf", ("yolo", "concat", "cefd_daf")),
    f"{PACKAGE}.cft.Cft": BuiltInDetector("cft.Cft", ("yolo", "cft")),
    f"{PACKAGE}.concat.Concat": BuiltInDetector("concat.Concat", ("yolo", "concat")),
    f"{PACKAGE}.deyolo.Deyolo": BuiltInDetector("deyolo.Deyolo", ("yolo", "deyolo")),
    f"{PACKAGE}.dynamic.Dynamic": BuiltInDetector("dynamic.Dynamic", ("yolo", "concat", "dynamic")),
    f"{PACKAGE}.early.Early": BuiltInDetector("early.Early", ("yolo", "early")),
    f"{PACKAGE}.eca.Eca": BuiltInDetector("eca.Eca", ("yolo", "concat", "eca")),
    f"{PACKAGE}.faster_rcnn.FasterRcnn": BuiltInDetector("faster_rcnn.FasterRcnn", ("torchvision", "faster_rcnn")),
    f"{PACKAGE}.halfway.Halfway": BuiltInDetector("halfway.Halfway", ("yolo", "concat", "halfway")),
    f"{PACKAGE}.icafusion.IcaFusion": BuiltInDetector("icafusion.IcaFusion", ("yolo", "concat", "icafusion")),
    f"{PACKAGE}.retinanet.RetinaNet": BuiltInDetector("retinanet.RetinaNet", ("torchvision", "retinanet")),
    f"{PACKAGE}.se.Se": BuiltInDetector("se.Se", ("yolo", "concat", "se")),
    f"{PACKAGE}.sim_pcsr.SimPcsr": BuiltInDetector("sim_pcsr.SimPcsr", ("yolo", "concat", "sim_pcsr")),
    f"{PACKAGE}.single_stream.Ir": BuiltInDetector("single_stream.Ir", ("yolo", "single_stream")),
    f"{PACKAGE}.single_stream.Rgb": BuiltInDetector("single_stream.Rgb", ("yolo", "single_stream")),
    f"{PACKAGE}.superyolo.SuperYolo": BuiltInDetector("superyolo.SuperYolo", ("yolo", "superyolo")),
    f"{PACKAGE}.yolov5.Yolov5": BuiltInDetector("yolov5.Yolov5", ("yolo", "single_stream", "yolov5")),
}

_IDENTIFIERS = {f"{PACKAGE}.{detector.import_path}": name for name, detector in BUILT_IN_DETECTORS.items()}


def get_identifier(settings_class: type) -> str:
    """A class that is not built in is identified by its import path."""
    import_path = f"{settings_class.__module__}.{settings_class.__qualname__}"
    return _IDENTIFIERS.get(import_path, import_path)


def get_import_path(identifier: str) -> str:
    detector = BUILT_IN_DETECTORS.get(identifier)
    return f"{PACKAGE}.{detector.import_path}" if detector else identifier


def import_class(identifier: str) -> Any:
    return pkgutil.resolve_name(get_import_path(identifier))
