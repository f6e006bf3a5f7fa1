"""The settings of a command, as against those of a trial: none of them is part of a key."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, field_validator

from orchestrator.analysis.metrics import LABELS, metric_named
from orchestrator.planning.layers import Layer, suggestion
from orchestrator.planning.typed import read_settings
from orchestrator.store.location import local_folder, store_place
from trainables.errors import InputError
from trainables.evaluation.robustness_tests import SEVERITIES, TESTS
from trainables.settings import AnyCase, CommaList, Settings
from trainables.storage.place import Place

MAX_SEEDS = 1000

Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Locations(Settings):
    store: str = Field("~/orchestrator_results", min_length=1)
    """A folder, or [`s3://BUCKET/PREFIX`](store.md#in-s3)."""
    mlflow_uri: str | None = Field(None, min_length=1, alias="mlflow.uri")
    """A server or a database; by default, `mlflow.db` in the store."""

    @field_validator("store")
    @classmethod
    def _a_place(cls, store: str) -> str:
        store_place(store)
        return store

    @property
    def store_root(self) -> Place:
        return store_place(self.store)

    @property
    def local_folder(self) -> Path:
        return local_folder(self.store_root)


class RunSettings(Locations):
    seeds: tuple[Seed, ...] = Field((0, 1, 2), min_length=1, max_length=MAX_SEEDS)
    """A count up to 1,000, for seeds 0, 1, …; or a list."""
    arms: Annotated[tuple[str, ...] | None, CommaList] = Field(None, min_length=1)
    """A list of the study's arms; by default, all."""
    looks: Annotated[tuple[Annotated[int, Field(ge=2, le=MAX_SEEDS)], ...], CommaList] = ()
    """Seed counts at which to [stop the settled contrasts](verdicts.md#adding-seeds), such as `[3,6,9]`."""
    reference: tuple[str, ...] | None = Field(None, min_length=1)
    """The arm or arms that [the others are compared with](verdicts.md#the-question)."""
    metric: str = "map"
    """The [metric](metrics.md) that gives the verdicts."""
    margin: float | None = Field(None, gt=0, lt=100)
    """The smallest difference that matters, in the metric's points."""
    on_code_change: Annotated[Literal["auto", "stop", "retrain", "reuse"], AnyCase] = "auto"
    """For stored trials that [differ by code alone](studies.md#what-is-reused)."""
    robustness: Annotated[tuple[str, ...], CommaList] = Field((), alias="evaluate.robustness")
    """`all`, `none`, or a list of [faults or tests](metrics.md#robustness)."""
    latency: bool = Field(False, alias="evaluate.latency")
    """[Time the arms](metrics.md#latency)."""
    gpus: float | None = Field(None, ge=0, alias="resources.gpus")
    """For each trial: 0, a fraction, or 1. By default, [by measured memory](cluster.md#resources)."""
    cpus: float | None = Field(None, ge=0.01, alias="resources.cpus")
    """For each trial, and also its number of threads. By default, [its share of a node](cluster.md#resources)."""
    concurrent: int | None = Field(None, ge=1, alias="resources.concurrent")
    """Trials at once; by default, all that fit."""
    gpu_hours: float | None = Field(None, gt=0, alias="resources.gpu_hours")
    """[A cap](cluster.md#cost) on what this command spends."""
    price: float | None = Field(None, ge=0, alias="resources.price")
    """Of one GPU-hour, for the estimate of `--plan`."""
    hang_minutes: float = Field(10, ge=0.05, le=100_000, alias="resources.hang_minutes")
    """The time without a batch after which a trial is [restarted](faults.md)."""

    @field_validator("looks")
    @classmethod
    def _rising(cls, looks: tuple[int, ...]) -> tuple[int, ...]:
        if any(later <= earlier for earlier, later in pairwise(looks)):
            raise ValueError("each look should have more seeds than the one before, as in [3,6,9]")
        return looks

    @field_validator("reference", mode="before")
    @classmethod
    def _one_or_several(cls, reference: Any) -> Any:
        return [reference] if isinstance(reference, str) else reference

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, given: str) -> str:
        if (metric := metric_named(given)) not in LABELS:
            raise ValueError(f"there is no such metric. {suggestion(given, LABELS).removesuffix('.')}")
        return metric

    @field_validator("robustness")
    @classmethod
    def _known_tests(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        groups = {"all": list(TESTS), "none": []} | {name: [name] for name in TESTS}
        groups |= {fault: [name for name, (own, _) in TESTS.items() if own == fault] for fault in SEVERITIES}
        if unknown := [name for name in given if name.lower() not in groups]:
            raise ValueError(f"there is no test '{unknown[0]}'. {suggestion(unknown[0], groups).removesuffix('.')}")
        return tuple(test for test in TESTS if any(test in groups[name.lower()] for name in given))

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if not isinstance(seeds, str):
            return seeds
        if "," in seeds:
            return seeds.split(",")
        if not 1 <= (count := TypeAdapter(int).validate_python(seeds)) <= MAX_SEEDS:
            raise ValueError(f"it should be a count from 1 to {MAX_SEEDS}, or a list such as [0,1]")
        return list(range(count))

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a repeated seed would count one trial twice")
        return seeds


def read_run_settings(layers: Sequence[Layer]) -> RunSettings:
    """`seeds` and `looks` both say how many seeds there are, so the one in the stronger layer decides."""
    run = read_settings(RunSettings, layers)
    if not run.looks:
        return run
    layer = next(layer for layer in reversed(layers) if {"seeds", "looks"} & layer.values.keys())
    if "looks" not in layer.values:
        return run.model_copy(update={"looks": ()})
    if "seeds" not in layer.values:
        return run.model_copy(update={"seeds": tuple(range(run.looks[-1]))})
    if len(run.seeds) != run.looks[-1]:
        raise InputError(
            f"{layer.origin} gives {len(run.seeds)} seeds, but its last look is at {run.looks[-1]}. Remove `seeds`."
        )
    return run
