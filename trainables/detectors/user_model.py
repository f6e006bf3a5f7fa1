"""A block or a whole detector of the user's own, which a study names by `model._target_`."""

import inspect
import pickle
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, Self

from pydantic import Field, InstanceOf, field_validator
from torch import nn

from trainables.detectors.block import Level, level_name
from trainables.detectors.concat import ConcatBlock, then_c2f
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream
from trainables.numerics.fingerprint import fingerprint_imports
from trainables.settings import CommaList, Settings
from trainables.user_code import UserCode

CHANNEL_ARGUMENTS = ("channels", "in_channels", "dim", "c1", "c")


class UserClass(Settings):
    """The class, the code that defines it, and the arguments that the study gives its constructor."""

    target: str
    code: InstanceOf[UserCode]
    pickled_arguments: bytes  # all that are settings; their types may exist only while the code is active
    values: dict[str, Any]  # the same, as JSON
    defaults: frozenset[str]  # those that are at their default

    def instantiate(self, **offered: object) -> Any:
        """The constructor gets those of `offered` that it names."""
        with self.code.ensure_active():
            kind, arguments = self.code.load(self.target), pickle.loads(self.pickled_arguments)
            named = inspect.signature(kind).parameters
            return kind(**{name: value for name, value in offered.items() if name in named}, **arguments)


class UserModel(ModelSettings):
    user_class: UserClass = Field(exclude=True)

    @property
    def target(self) -> str:
        return self.user_class.target

    @property
    def replayable(self) -> bool:
        """Only if the class says so: a replay would freeze whatever its Python decides, such as a random choice."""
        return getattr(self.user_class.code.load(self.target), "replayable", False) is True

    def known_names(self) -> set[str]:
        return self.names() - {"user_class"} | set(self.user_class.values)

    def effective(self, *, defaults: bool = True) -> dict[str, Any]:
        left_out = () if defaults else self.user_class.defaults
        own = {name: value for name, value in self.user_class.values.items() if name not in left_out}
        return super().effective(defaults=defaults) | own

    def outside_code(self) -> dict[str, str]:
        return fingerprint_imports(self.user_class.code.imports) | self.user_class.code.compute_fingerprint()

    def with_code(self, code: UserCode) -> Self:
        return self.model_copy(update={"user_class": self.user_class.model_copy(update={"code": code})})


def activate_user_code(model: ModelSettings, *, strict: bool = False) -> AbstractContextManager[None]:
    """`UserCode.activate`, if the model has user code."""
    return model.user_class.code.activate(strict=strict) if isinstance(model, UserModel) else nullcontext()


class UserDetector(UserModel):
    def assemble(self, classes: int) -> Detector:
        return self.user_class.instantiate(classes=classes, scale=self.scale)


class UserBlock(UserModel):
    levels: Annotated[tuple[Level, ...], CommaList] = Field(("p3", "p4", "p5"), min_length=1)
    """Where the block goes. The other levels keep the baseline's fusion."""
    c2f: bool = True
    """The baseline's C2f after the block at P3, so that the arms differ in the block alone."""

    @field_validator("levels")
    @classmethod
    def _in_order(cls, levels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(levels)))

    def unused(self) -> set[str]:
        return set() if "p3" in self.levels else {"c2f"}

    def block(self, channels: int, stride: int) -> nn.Module:
        return self.user_class.instantiate(**dict.fromkeys(CHANNEL_ARGUMENTS, channels), stride=stride)

    def assemble(self, classes: int) -> Detector:
        def at_level(channels: int, stride: int) -> nn.Module:
            if level_name(stride) not in self.levels:
                return ConcatBlock(channels, stride)
            return (then_c2f(self.block) if self.c2f else self.block)(channels, stride)

        return TwoStream(at_level, self.scale, classes)
