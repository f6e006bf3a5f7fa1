"""The machine and the libraries that a measurement was made with."""

import platform

import psutil
import torch
import ultralytics
from ultralytics.utils.torch_utils import get_cpu_info

from trainables.progress import cores


def describe_hardware() -> dict[str, object]:
    return {
        "cpu": get_cpu_info(),
        "vector_instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "ultralytics": ultralytics.__version__,
    }
