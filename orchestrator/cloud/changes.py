"""What a command would change. Making a plan only reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import ParamSpec

from trainables.errors import InputError

P = ParamSpec("P")


@dataclass(frozen=True)
class Change:
    description: str
    make: Callable[[], object]


@dataclass
class Changes:
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, description: str, action: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
        self.changes.append(Change(description, partial(action, *args, **kwargs)))

    def carry_out(self) -> None:
        for change in self.changes:
            change.make()


def not_ours(what: str, option: str = "--name") -> InputError:
    return InputError(f"{what} exists, and was not made for this cluster, so it is left alone. Give another {option}.")
