"""The Ray Tune trainable. It keeps no state in Tune: a trial resumes from the store."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trainables.memory import loading_libraries

with loading_libraries():
    import ray
    from ray import tune

    from trainables.trial import Trial
    from trainables.worker import Worker, prepare_process


class DetectorTrainable(tune.Trainable):
    """Runs `config["job"]`, an epoch a step. An actor is reused, so it imports torch once."""

    def setup(self, config: dict[str, Any], templates: Sequence[Trial]) -> None:  # type: ignore[override]
        self._worker = Worker(templates)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._words = self._worker.run(new_config["job"])
        return True

    def step(self) -> dict[str, Any]:
        prepare_process()  # not in `setup`: if that takes ten seconds, Tune prints advice that does not apply
        return {"word": replace(next(self._words), node=ray.get_runtime_context().get_node_id())}

    def wind_up(self) -> None:
        self._worker.wind_up()

    def cleanup(self) -> None:
        self._words.close()
