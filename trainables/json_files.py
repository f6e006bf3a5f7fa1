"""Users' JSON, checked against a shape."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from trainables.errors import InputError

T = TypeVar("T")


def parse_json(content: bytes, path: object, shape: TypeAdapter[T], expected: str) -> T:
    try:
        return shape.validate_python(json.loads(content))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise InputError(f"{path} does not hold {expected}. At {place}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None


def check_unique(path: object, kind: str, values: Iterable[Hashable]) -> None:
    for value, count in Counter(values).most_common(1):
        if count > 1:
            raise InputError(f"{path} lists the {kind} {value!r} {count} times. Each must be unique.")
