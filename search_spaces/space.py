"""A space: the settings that a search varies, and the values that each may take."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from pydantic import BaseModel

Value = bool | int | float | str | None
Values = dict[str, Value]  # by setting

SIGNIFICANT_DIGITS = 3
EXACT_DIGITS = 12  # a double's last digits are left over from arithmetic


class Dimension(BaseModel, frozen=True):
    """Either `choices`, or a range from `low` to `high`. It is of whole numbers if both are."""

    low: int | float = 0
    high: int | float = 0
    log: bool = False
    step: int | float | None = None
    choices: tuple[Value, ...] = ()
    when: dict[str, tuple[Value, ...]] = {}  # it is searched only while each of these settings has one of its values
    gauge: str | None = None  # it can act only as far as this gauge is above zero
    reason: str = ""
    limits: tuple[str, ...] = ()  # its ends, `low` or `high`, beyond which the setting cannot go

    @property
    def whole(self) -> bool:
        return not self.choices and isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def numeric(self) -> bool:
        return all(type(choice) in (int, float) for choice in self.choices)

    @property
    def count(self) -> float:
        """Of its values."""
        if self.choices:
            return len(self.choices)
        step = self.step or self.whole
        return round((self.high - self.low) / step) + 1 if step else math.inf

    def level(self, index: int) -> Value:
        return self.choices[index] if self.choices else self.tidy(self.low + index * (self.step or 1))

    def tidy(self, value: Value) -> Value:
        """A sampled number, short enough for a paper."""
        if self.choices or not isinstance(value, float):
            return value
        if self.step:
            return float(f"{value:.{EXACT_DIGITS}g}")
        size = min(self.high - self.low, value if self.log else math.inf)
        rounded = round(value, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(size)))
        return float(min(max(rounded, self.low), self.high))

    def holds(self, value: Value) -> bool:
        if self.choices:
            return value in self.choices
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        step = self.step or self.whole
        return not step or math.isclose(value, self.low + round((value - self.low) / step) * step, rel_tol=1e-9)

    def position(self, value: Value) -> float | None:
        """0 at one end and 1 at the other, on its own scale. None for a value outside its range or choices."""
        if self.choices:
            return self.choices.index(value) / (len(self.choices) - 1) if value in self.choices else None
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return None
        low, own, high = map(math.log if self.log else float, (self.low, value, self.high))
        return (own - low) / (high - low)


class Space(BaseModel, frozen=True):
    dimensions: dict[str, Dimension]  # by setting, each after those that its condition names

    def draw(self, pick: Callable[[str, Dimension], Value], *, tidy: bool = True) -> Values:
        """`pick` is asked for each setting whose condition holds."""
        values: Values = {}
        for name, dimension in self.dimensions.items():
            if _applies(dimension, values):
                value = pick(name, dimension)
                values[name] = dimension.tidy(value) if tidy else value
        return values

    def holds(self, values: Mapping[str, Value]) -> bool:
        return all(self.dimensions[name].holds(value) for name, value in values.items())

    @property
    def count(self) -> float:
        """Of its points, were there no conditions."""
        return math.prod(dimension.count for dimension in self.dimensions.values())

    def grid(self) -> Iterator[Values]:
        """Every point of a space whose count is finite."""

        def completions(values: Values, names: Sequence[str]) -> Iterator[Values]:
            if not names:
                yield values
            elif not _applies(dimension := self.dimensions[names[0]], values):
                yield from completions(values, names[1:])
            else:
                for index in range(int(dimension.count)):
                    yield from completions(values | {names[0]: dimension.level(index)}, names[1:])

        return completions({}, list(self.dimensions))


def _applies(dimension: Dimension, values: Values) -> bool:
    return all(name in values and values[name] in allowed for name, allowed in dimension.when.items())
