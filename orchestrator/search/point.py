"""One point of a search, and what became of it."""

from typing import Any, Literal

from pydantic import BaseModel

from search_spaces.space import Values
from trainables.errors import FP16_OVERFLOW
from trainables.keys import recipe_of

# `open` is until it ends. `over_limit` was measured, and never trained.
Fate = Literal["open", "finished", "pruned", "over_limit", "failed", "diverged"]


class Point(BaseModel):
    """It holds all that the sampler, the pruner and the report need, so that none of them reads its trial."""

    number: int  # from 0, which has the default settings
    values: Values
    key: str  # of its trial
    evaluation: str = ""  # the key of that trial's evaluation on validation
    implied: dict[str, Any] = {}  # settings that its values change or switch on, such as an optimiser's own defaults
    dropped: tuple[str, ...] = ()  # the default point's settings that they switch off
    fate: Fate = "open"
    curve: list[float] = []  # the validation score after each epoch that the search has seen
    score: float | None = None  # of the kept weights, once finished
    validation: dict[str, float | None] = {}  # all their scores
    costs: dict[str, float] = {}
    timed_on: str | None = None  # the device, if latency is among the costs
    gauges: dict[str, float] = {}  # in its latest epoch
    seconds: float = 0
    share: float = 1  # of a GPU that it held, on average; 1 on CPUs
    weights_digest: str | None = None
    error: str | None = None
    asked: float = 0  # Unix time
    ended: float | None = None

    @property
    def hours(self) -> float:
        return self.seconds * self.share / 3600

    @property
    def is_unstable(self) -> bool:
        """Whether it diverged or overflowed fp16, as a high learning rate may cause."""
        return self.fate == "diverged" or (self.fate == "failed" and (self.error or "").startswith(FP16_OVERFLOW))

    @property
    def recipe(self) -> str:
        return recipe_of(self.key)

    @property
    def reached(self) -> float | None:
        """Its score, or the best that it had when it was stopped."""
        return self.score if self.fate == "finished" else max(self.curve, default=None)
