"""The numerics version of each component.

Raise a version when a change alters that component's results or defaults, and then run `make lock`. Only the trials,
evaluations and caches that use the component become stale.
"""

NUMERICS_VERSIONS: dict[str, int] = {
    "readers": 1,  # files to pairs, boxes and splits; trial keys cover its output, so this keys only caches
    "image_decoding": 1,
    "augmentation": 1,
    "corruptions": 1,  # train.robust, and the image operations of the robustness tests
    "training": 1,  # the loop, the optimizer, the schedule, the EMA and seeding
    "validation": 1,  # predictions for a split, and the score that selects the epoch
    "evaluation": 1,
    "robustness": 1,
    # Shared by several detectors
    "yolo": 1,  # layers, the two-stream frame, loss, assigner, NMS and loading pretrained weights
    "torchvision": 1,
    "concat": 1,
    # One detector each
    "add": 1,
    "cbam": 1,
    "cefd_daf": 1,
    "cft": 1,
    "deyolo": 1,
    "dynamic": 1,
    "early": 1,
    "eca": 1,
    "faster_rcnn": 1,
    "halfway": 1,
    "icafusion": 1,
    "retinanet": 1,
    "se": 1,
    "sim_pcsr": 1,
    "single_stream": 1,
    "superyolo": 1,
    "yolov5": 1,
}
