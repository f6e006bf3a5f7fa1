"""Whether a training step could be recorded once and replayed, as far as a few passes without a GPU can show."""

import pickle
import random
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

PASSES = 4
ELSEWHERE = torch.device("meta")  # stands in for a GPU: its tensors have shapes and no values
_SPOKEN = {"_local_scalar_dense": "item", "_to_copy": "to", "__getitem__": "index", "__setitem__": "index"}
_INDEXING = (torch.ops.aten.index, torch.ops.aten.index_put_, torch.ops.aten.index_put)
_ON_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Operations(TorchDispatchMode):
    """Lists what is run, with each tensor as its shape, and the operations for which the host would wait for a GPU."""

    def __init__(self) -> None:
        super().__init__()
        self.run: list[str] = []
        self.waits: list[str] = []
        self.on_host: list[str] = []  # those that draw or change a tensor there

    def __torch_dispatch__(
        self, operation: Any, _: object, arguments: Any = (), keywords: Mapping[str, Any] | None = None
    ) -> Any:
        name, keywords = operation.overloadpacket.__name__, keywords or {}
        self.waits += [name] * _waits(operation, arguments, keywords)
        self.run.append(f"{operation}{tree_map_only(Tensor, Tensor.size, (arguments, keywords))}")
        result = operation(*arguments, **keywords)
        varies = operation._schema.is_mutable or torch.Tag.nondeterministic_seeded in operation.tags
        self.on_host += [name] * (varies and any(isinstance(own, Tensor) and own.is_cpu for own in tree_leaves(result)))
        return result


def _waits(operation: Any, arguments: Any, keywords: Mapping[str, Any]) -> bool:
    if operation.overloadpacket in _INDEXING:
        indices = [index for index in arguments[1] if index is not None]
        return any(index.dtype == torch.bool or index.device != arguments[0].device for index in indices)
    if operation is torch.ops.aten._to_copy.default:
        return keywords.get("device") not in (None, arguments[0].device) and not keywords.get("non_blocking")
    return bool(_ON_VALUES & set(operation.tags))


class Transfers(TorchFunctionMode):
    """Adds the waits that never reach the dispatcher, or that do nothing on a CPU."""

    def __init__(self, waits: list[str]) -> None:
        super().__init__()
        self.waits = waits

    def __torch_function__(
        self, function: Any, _: object, arguments: Any = (), keywords: Mapping[str, Any] | None = None
    ) -> Any:
        keywords = keywords or {}
        if function in (torch.tensor, torch.as_tensor, torch.asarray):
            waits = "device" in keywords and not isinstance(arguments[0], Tensor)
        elif function in (Tensor.__getitem__, Tensor.__setitem__):
            indices = arguments[1] if isinstance(arguments[1], tuple) else [arguments[1]]
            waits = not arguments[0].is_cpu and any(isinstance(index, list) for index in indices)
        else:
            waits = function in (Tensor.new_tensor, Tensor.tolist, Tensor.numpy, Tensor.cpu)
        self.waits += [function.__name__] * waits
        return function(*arguments, **keywords)


def obstacle_to_replay(module: nn.Module, step: Callable[[], object]) -> str | None:
    """`step` runs the module, which is `ELSEWHERE`. The answer completes a sentence about it."""
    states, traces = [], set()
    for number in range(PASSES):
        with Operations() as operations, Transfers(operations.waits):
            try:
                step()
                waited = bool(number and operations.waits)  # a trial's first step is not recorded
            except Exception:  # there is no value to read
                if not (waited := bool(operations.waits)):
                    raise
        if waited:
            return f"makes the host wait for the GPU ({_SPOKEN.get(operations.waits[-1], operations.waits[-1])})"
        states.append((_host_generators(), _attributes(module)))
        traces |= {tuple(operations.run)} if number else set()
    (generators, attributes), (later_generators, later_attributes) = states[0], states[-1]
    if generators != later_generators:
        return "draws random numbers from Python or NumPy"
    if changed := [name for name, value in later_attributes.items() if attributes.get(name) != value]:
        return f"changes its attribute {changed[0]}"
    if operations.on_host:
        return f"draws or changes a tensor on the CPU ({operations.on_host[0]})"
    return "runs other operations from one step to the next" if len(traces) > 1 else None


def _host_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _attributes(module: nn.Module) -> dict[str, object]:
    """Numbers by their value. A buffer or another tensor may change only in place, so it goes by its identity.

    The tensor is kept beside that, or a new one could be given the same.
    """
    return {
        f"{path}.{name}".lstrip("."): (id(value), value) if isinstance(value, Tensor) else value
        for path, layer in module.named_modules()
        for name, value in (vars(layer) | layer._buffers).items()
        if isinstance(value, Tensor | int | float | str)
    }
