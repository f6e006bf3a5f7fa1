"""Filling a detector's YOLO layers from a single-stream checkpoint."""

from collections import Counter

from torch import Tensor, nn

from trainables.detectors.detector import LoadCounts
from trainables.errors import InputError
from trainables.tensors import Tensors

STEM = "0.conv.weight"


def load_layers(detector: nn.Module, weights: Tensors, class_branch: str) -> LoadCounts:
    """Fill each tensor named `<part>.<layer number>.…` from `weights["model.<layer number>.…"]`, in every part.

    Fusion blocks have no layer numbers and keep their initial values. So does the class branch where it misfits.
    """
    weights = {name.removeprefix("model."): tensor for name, tensor in weights.items()}
    state = detector.state_dict()
    loaded: Counter[str] = Counter()
    adapted = 0
    left_over = set(weights)
    for full_name, tensor in state.items():
        part, _, name = full_name.partition(".")
        if not name.partition(".")[0].isdigit():
            continue
        if name not in weights:
            raise _misfit(f"they have no tensor {name}")
        left_over.discard(name)
        source = weights[name]
        if name.startswith(class_branch) and not _layer_fits(name, part, state, weights):
            continue
        if source.shape == tensor.shape:
            state[full_name] = source
            loaded[part] += 1
        elif name == STEM and source.shape[1] == 3 and source[:, 0].shape == tensor[:, 0].shape:
            state[full_name] = _adapt_stem(source, channels=tensor.shape[1])
            adapted += 1
        else:
            raise _misfit(f"{name} is {tuple(source.shape)} there and {tuple(tensor.shape)} in the detector")
    if left_over:
        raise _misfit(f"the detector has no place for {min(left_over)} and {len(left_over) - 1} more")
    detector.load_state_dict(state)
    return LoadCounts(dict(loaded), adapted, fresh=len(state) - loaded.total() - adapted)


def _layer_fits(name: str, part: str, state: Tensors, weights: Tensors) -> bool:
    """Whether all tensors of `name`'s layer fit: a batch norm is of no use without its convolution."""
    layer = ".".join(name.split(".")[:4]) + "."
    siblings = (other for other in weights if other.startswith(layer) and f"{part}.{other}" in state)
    return all(weights[other].shape == state[f"{part}.{other}"].shape for other in siblings)


def _adapt_stem(rgb_filters: Tensor, channels: int) -> Tensor:
    """Further channels get the mean filter, and all are scaled so that a grey image gives the same response."""
    filters = rgb_filters.mean(dim=1, keepdim=True).repeat(1, channels, 1, 1)
    if channels > 3:
        filters[:, :3] = rgb_filters
    return filters * 3 / channels


def _misfit(reason: str) -> InputError:
    return InputError(f"model.weights do not fit: {reason}. Give detection weights of its YOLO and model.scale.")
