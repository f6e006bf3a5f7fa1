"""`search.*`: how a search goes, apart from its space."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from orchestrator.analysis.metrics import metric_named
from trainables.settings import AnyCase, CommaList, Settings

MAX_TRIALS = 10_000
# These keep notes on each trial that they are asked for. Restoring those takes time that grows with the square.
WITH_MEMORY = ("qmc", "cmaes", "nsga2", "nsga3")
MAX_TRIALS_WITH_MEMORY = 500
MAX_GRID = 100_000
FIRST_TRAINING_SEED = 1000  # past every seed that `seeds=N` gives
BUDGETS = {"trials", "gpu_hours"}
ACCURACIES = ("map", "map50")  # those that are scored after every epoch
COSTS = {"gflops": "GFLOPs", "latency": "latency (ms)"}

SamplerName = Literal["tpe", "random", "grid", "gp", "qmc", "cmaes", "nsga2", "nsga3"]
SAMPLER_SPELLINGS = {"nsgaii": "nsga2", "nsgaiii": "nsga3", "bruteforce": "grid"}


class SearchSettings(Settings):
    trials: int | None = Field(20, ge=1, le=MAX_TRIALS)
    """For each arm. Pruned and failed points count."""
    gpu_hours: float | None = Field(None, gt=0)
    """For each arm: its trials' time, times their share of a GPU; on CPUs, their time. Points that have begun run
    on, and confirmation is extra."""
    sampler: SamplerName = "tpe"
    """`grid` needs steps or choices. The last four take up to 500 trials."""
    pruner: Annotated[Literal["behind", "none"], AnyCase] = "behind"
    """Whether points that fall behind are stopped."""
    objectives: Annotated[tuple[str, ...], CommaList] = ("map",)
    """`map` or `map50`, alone or with `gflops` or `latency`: `[map,gflops]`."""
    max_gflops: float | None = Field(None, gt=0)
    """A point over it is measured, never trained, and not counted."""
    max_latency: float | None = Field(None, gt=0)
    """The same, in ms."""
    min_score: float | None = Field(None, gt=0, le=100)
    """A limit on accuracy. With two objectives, the best point is then the cheapest that reaches it."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the sampler. Points train on seed 1000 + this."""

    @field_validator("sampler", mode="before")
    @classmethod
    def _as_optuna_spells_it(cls, given: Any) -> str:
        name = str(given).lower().removesuffix("sampler").replace("-", "").replace("_", "")
        return SAMPLER_SPELLINGS.get(name, name)

    @field_validator("objectives")
    @classmethod
    def _accuracy_and_a_cost(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        names = sorted((metric_named(name.lower()).removesuffix("_ms") for name in given), key=COSTS.__contains__)
        if not 1 <= len(names) <= 2 or names[0] not in ACCURACIES or not COSTS.keys() >= set(names[1:]):
            raise ValueError("it should be map or map50, alone or with gflops or latency, as in [map,gflops]")
        return tuple(names)

    @property
    def accuracy(self) -> str:
        return self.objectives[0]

    @property
    def cost(self) -> str | None:
        """The second objective."""
        return self.objectives[1] if len(self.objectives) > 1 else None

    @property
    def limits(self) -> dict[str, float]:
        """By cost."""
        return {cost: limit for cost, limit in (("gflops", self.max_gflops), ("latency", self.max_latency)) if limit}

    @property
    def measured(self) -> tuple[str, ...]:
        """The costs that each point needs before it trains."""
        return tuple(cost for cost in COSTS if cost == self.cost or cost in self.limits)

    @property
    def most_trials(self) -> int:
        return MAX_TRIALS_WITH_MEMORY if self.sampler in WITH_MEMORY else MAX_TRIALS

    @property
    def training_seed(self) -> int:
        return FIRST_TRAINING_SEED + self.seed
