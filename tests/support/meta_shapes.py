"""A cache for torch's meta kernels, which are written in Python and are slower than computing on a CPU."""

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_outputs_by_call = {}


def describe_argument(argument):
    if isinstance(argument, Tensor):
        return argument.shape, argument.stride(), argument.dtype, argument.device
    return tuple(map(describe_argument, argument)) if isinstance(argument, list | tuple) else repr(argument)


def copy_layout(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)


class MetaShapeCache(TorchDispatchMode):
    """Reuse the layouts of new meta tensors. A mode entered inside this one still sees every operation."""

    def __torch_dispatch__(self, operation, _, arguments=(), keywords=None):
        keywords = keywords or {}
        if operation.is_view or operation._schema.is_mutable:
            return operation(*arguments, **keywords)
        key = operation, describe_argument((arguments, *keywords.items()))
        if key not in _outputs_by_call:
            result = operation(*arguments, **keywords)
            outputs = result if isinstance(result, tuple) else (result,)
            if not all(isinstance(output, Tensor) and output.is_meta for output in outputs):
                return result
            _outputs_by_call[key] = tuple(map(copy_layout, outputs))
        outputs = tuple(map(copy_layout, _outputs_by_call[key]))
        return outputs if len(outputs) > 1 else outputs[0]
