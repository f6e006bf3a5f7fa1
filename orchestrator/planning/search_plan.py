"""One arm's search: its key in the store, and the trial that each point stands for."""

from dataclasses import replace
from functools import cached_property

from orchestrator.planning.arms import ArmLayers
from orchestrator.planning.code_change import CodeChange, StaleWork, as_files, check_retraining, same_defaults
from orchestrator.planning.description import arm_settings, describe_arm
from orchestrator.planning.plan import TrialMaker
from orchestrator.search.settings import BUDGETS, SearchSettings
from orchestrator.store.entries import SearchEntry
from orchestrator.store.search_record import SearchRecord, SearchSpec
from search_spaces.space import Space, Values
from trainables.digests import digest
from trainables.errors import InputError
from trainables.trial import Trial


class SearchPlan:
    def __init__(
        self, layers: ArmLayers, space: Space, settings: SearchSettings, maker: TrialMaker, on_code_change: str | None
    ) -> None:
        """`on_code_change` is None for an arm that this command leaves out."""
        self.layers, self.space, self.settings, self._maker = layers, space, settings, maker
        self.defaults = self._in_effect(space.draw(lambda name, _: layers.arm.values[name], tidy=False))
        default = self.trial({}).spec
        # One for each choice, since a choice may bring code or weights of its own.
        choices = [{name: choice} for name, own in space.dimensions.items() for choice in own.choices]
        self.variants = [self.trial(values) for values in ({}, *choices)]
        code = {name: own for trial in self.variants for name, own in trial.spec.code.items()}
        self.spec = SearchSpec(settings=default.settings(), code=code)

        shape = {
            name: own.model_dump(exclude={"gauge", "reason", "limits"}, exclude_defaults=True)
            for name, own in space.dimensions.items()
        }
        self.recipe = digest(default.recipe, shape, settings.model_dump(exclude=BUDGETS, exclude_defaults=True))[:16]
        self.record = maker.store.search(f"{self.recipe}-{digest(code)[:8]}")
        self.changed_code: tuple[str, ...] = ()  # why a search that is in the store starts again
        self.reused_across: tuple[str, ...] = ()
        if on_code_change and (earlier := self._predecessor()):
            self._succeed(earlier, on_code_change)

    @cached_property
    def entry(self) -> SearchEntry:
        trial = self.variants[0]
        return SearchEntry(
            key=self.record.key,
            arm=describe_arm(self.layers.arm, [trial], None),
            space=self.space,
            settings=self.settings,
            reused_across=self.reused_across,
        )

    def trial(self, values: Values) -> Trial:
        """It is never scored on test."""
        trial = self._maker.by_fold(self.layers.at(values), self.settings.training_seed)[None]
        return replace(trial, evaluation_keys={"val": trial.evaluation_keys["val"]})

    def extremes(self) -> list[Values]:
        """The points that take one setting from the defaults to one of its choices, or to an end of its range."""
        dimensions = self.space.dimensions.items()
        points = [{name: value} for name, own in dimensions for value in own.choices or (own.low, own.high)]
        return [values for values in points if self.identify(values)]

    def side_effects(self, values: Values) -> tuple[dict[str, object], tuple[str, ...]]:
        """A point's `implied` and `dropped`."""
        own, default = arm_settings(self.layers.at(values), self.trial(values).spec), self.entry.arm.settings
        changed = {name: value for name, value in own.items() if name not in default or default[name] != value}
        return {name: changed[name] for name in changed if name not in values}, tuple(sorted(default.keys() - own))

    def identify(self, values: Values) -> tuple[Values, str] | None:
        try:
            values = self._in_effect(values)
            return values, self.trial(values).spec.key
        except InputError:
            return None

    def _in_effect(self, values: Values) -> Values:
        idle = self.layers.at(values).idle_keys()
        return {name: value for name, value in values.items() if name not in idle}

    def _predecessor(self) -> SearchRecord | None:
        """For a search that is not yet begun, the latest that differs from it by code alone."""
        stored = self._maker.store.searches_of(self.recipe)
        alike = [own for own in stored if same_defaults(own.read_spec().settings, self.spec.settings)]
        return alike[-1] if alike and self.record not in stored else None

    def _succeed(self, earlier: SearchRecord, on_code_change: str) -> None:
        change = CodeChange.between(earlier.read_spec().code, self.spec.code)
        if on_code_change == "reuse":
            self.record, self.reused_across = earlier, as_files(change.differing)
            return
        check_retraining([StaleWork(change, point.seconds) for point in earlier.read_points()], on_code_change)
        self.changed_code = as_files(change.differing)
