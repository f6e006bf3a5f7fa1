import json

import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.properties import seeded
from trainables.training.flat import flatten, unflatten

kinds = st.sampled_from([torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64])
shapes = st.lists(st.integers(0, 3), max_size=5)


@seeded
@given(st.lists(st.tuples(shapes, kinds, st.booleans()), max_size=8))
def test_tensors_come_back_from_a_file_as_they_were(described):
    torch.manual_seed(0)
    tensors = {}
    for number, (shape, kind, channels_last) in enumerate(described):
        layout = torch.channels_last if channels_last and len(shape) == 4 else torch.contiguous_format
        tensors[str(number)] = (100 * torch.randn(shape)).to(kind).contiguous(memory_format=layout)
    expected = {name: tensor.clone() for name, tensor in tensors.items()}
    vectors, layout = flatten(tensors)
    for tensor in tensors.values():
        tensor.zero_()  # training goes on while the file is written
    stored = safetensors.torch.load(safetensors.torch.save(vectors))
    torch.testing.assert_close(unflatten(stored, json.loads(json.dumps(layout))), expected, rtol=0, atol=0)
