"""Work on a GPU that is recorded once as a CUDA graph, and then replayed.

A step is thousands of small kernels, and Python takes longer to launch them than the GPU takes to run them.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

AHEAD = 2  # replays that may wait for the GPU; each holds a batch in pinned memory
SPARE = 4  # times our own memory must be free for a recording to be kept, as four trials may share the GPU


class RecordingError(Exception):
    """Work that has run plainly could not be recorded. That may have spoilt CUDA for this process."""


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: dict[str, Tensor]


class Replay:
    """`work` must launch the same kernels on the same shapes each time, and keep its state in tensors that stay put."""

    def __init__(self, work: Callable[..., dict[str, Tensor]]) -> None:
        self._work = work
        self._stream = torch.cuda.Stream()
        self._rehearsed = False
        self._recording: _Recording | None = None
        self._underway: deque[torch.cuda.Event] = deque()

    def __call__(self, *inputs: Tensor) -> dict[str, Tensor]:
        """The next call overwrites the outputs."""
        if not self._rehearsed:
            return self._rehearse(inputs)
        self._recording = self._recording or self._record(inputs)
        for recorded, given in zip(self._recording.inputs, inputs, strict=True):
            recorded.copy_(given)
        self._recording.graph.replay()
        self._keep_pace()
        return self._recording.outputs

    def make_room(self) -> None:
        """A recording holds the memory of all its work. Where that is scarce, it is given up and made again."""
        if self._recording and torch.cuda.mem_get_info()[0] < SPARE * torch.cuda.memory_reserved():
            torch.cuda.synchronize()
            self._recording = None
            torch.cuda.empty_cache()

    def _rehearse(self, inputs: tuple[Tensor, ...]) -> dict[str, Tensor]:
        """The first run makes what later ones only use: the gradients, and the libraries' plans."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = self._work(*inputs)
        self._stream.synchronize()
        self._rehearsed = True
        return outputs

    def _record(self, inputs: tuple[Tensor, ...]) -> _Recording:
        """Recording runs nothing."""
        graph, copies = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        try:
            # Meanwhile, another thread pins the next batch.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                return _Recording(graph, copies, self._work(*copies))
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise RecordingError(str(error).partition("\n")[0]) from error

    def _keep_pace(self) -> None:
        self._underway.append(torch.cuda.Event(blocking=True))  # which sleeps, and leaves the core to other trials
        self._underway[-1].record()
        if len(self._underway) > AHEAD:
            self._underway.popleft().synchronize()
