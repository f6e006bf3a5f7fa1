"""A detector of a user's own that trains in milliseconds, and whose settings have known effects.

It finds the demo's objects by thresholds, and reports them in the share of the images that its skill allows.
"""

import math
import os
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import torch
from scipy import ndimage

from trainables.detectors.detector import Detector
from trainables.training.replay import RecordingError


def _is_first_time(fault):
    with suppress(FileExistsError):
        Path(os.environ["BLOBS_NOTES"], fault).touch(exist_ok=False)
        return True
    return False


def _note_of_gpu():
    gpu = f"{Path(os.environ['ORCHESTRATOR_CACHE']).name}-{os.environ['CUDA_VISIBLE_DEVICES']}"
    return tempfile.NamedTemporaryFile(dir=os.environ["BLOBS_NOTES"], prefix=f"{gpu}@")


def _run_out_of_memory():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def _find_gpu_busy():
    raise torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")


def _fail_to_record():
    raise RecordingError("CUDA error: operation not permitted when stream is capturing")


FAULTS = {
    "die_once": lambda: os._exit(1),
    "hang_once": lambda: time.sleep(3600),
    "memory_once": _run_out_of_memory,
    "busy_once": _find_gpu_busy,
    "recording_once": _fail_to_record,
}


class Blobs(Detector):
    """`aim` is best at 0.8, and `width` adds to skill and to GFLOPs. `salt` reshuffles luck. `dead` is dead."""

    def __init__(self, classes, aim=0.3, width=8, salt=0, dead=1.0, fault="none", pause=0.0, noting=False):
        super().__init__()
        self.fault, self.pause, self.noting = fault, pause, noting
        self.ceiling = math.exp(-(((aim - 0.8) / 0.45) ** 2)) * min(1, 0.5 + width / 16)
        self.progress = torch.nn.Parameter(torch.zeros(()))
        self.register_buffer("luck", torch.rand(64)[salt].clone())
        self.register_buffer("aim", torch.tensor([aim, width]))
        self.stem = torch.nn.Conv2d(4, width, 1)

    def forward(self, images):
        return self.stem(images)

    def losses(self, images, targets):
        with _note_of_gpu() if self.noting and "CUDA_VISIBLE_DEVICES" in os.environ else nullcontext():
            time.sleep(self.pause)
        if self.noting and "RAY_JOB_ID" in os.environ:
            with Path(os.environ["BLOBS_NOTES"], "batches").open("a") as batches:
                print(f"{self.aim[0]:.1f}", file=batches)
        started = self.progress.item() > 0.15  # the check before launch does not get this far
        if self.fault == "crash" and started:
            raise RuntimeError("a bug of the user's")
        if started and self.fault in FAULTS and _is_first_time(self.fault):
            FAULTS[self.fault]()
        loss = (self.progress - 2).square() + 1e-6 * self(images).square().mean()
        return {"skill": loss * (math.nan if self.fault == "nan" and started else 1)}

    def detect(self, images, suppression):
        skill = self.ceiling * min(1, max(0, self.progress.item() - 0.3))
        return [self._boxes(image) if self._draw(image) < skill else torch.zeros(0, 6) for image in images]

    def _draw(self, image):
        return (image.double().sum().item() * 97 * (1 + self.luck.item())) % 1

    def _boxes(self, image):
        lit = (image[:3].amin(0) > 0.55) | ((image[3] - image[3].median()).abs() > 0.25)
        found = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(ndimage.label(lit.numpy())[0])]
        return torch.tensor([(*box, 0.9, box[3] - box[1] > box[2] - box[0]) for box in found]).reshape(-1, 6)
