"""Initial weights that depend on the seed and the layer's name alone, so that arms agree on the layers they share."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from trainables.digests import derive_seed


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the host's generators for the while. A user's block may draw from Python's or NumPy's."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Layers built inside draw from a stream of their own, whatever else is built before or after. Scopes nest."""
    with seeded(derive_seed(torch.initial_seed(), name)):
        yield
