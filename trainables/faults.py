"""What an exception in a trial says about trying again."""

from typing import Literal

import torch

from trainables.errors import InputError
from trainables.storage.disk import DISK_FULL
from trainables.storage.lease import LeaseHeldError, LeaseLostError
from trainables.storage.patience import StoreError
from trainables.training.replay import RecordingError
from trainables.user_importer import UserCodeError, locate_error

# A bug would happen again. `taken`: another process has the trial. `passing`: the store or this node's disk ails.
Fault = Literal["bug", "out_of_memory", "gpu_busy", "unrecordable", "taken", "passing"]

# cuBLAS, cuDNN and a new context allocate beside torch, and fail with errors of their own.
ALLOCATION_FAILURES = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED", "_ALLOCATION_FAILED")
GPU_BUSY = "busy or unavailable"  # what CUDA tells a second process on a GPU in exclusive mode


def fault_of(error: Exception) -> Fault:
    if isinstance(error, LeaseHeldError | LeaseLostError):
        return "taken"
    if isinstance(error, StoreError) or (isinstance(error, OSError) and error.errno in DISK_FULL):
        return "passing"
    if isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in ALLOCATION_FAILURES):
        return "out_of_memory"
    if isinstance(error, RecordingError):
        return "unrecordable"
    return "gpu_busy" if "CUDA" in str(error) and GPU_BUSY in str(error) else "bug"


def describe_error(error: Exception) -> str:
    speaks_for_itself = isinstance(error, InputError | StoreError | RecordingError | UserCodeError)
    return str(error) if speaks_for_itself else f"{type(error).__name__}: {error}{locate_error(error)}"
