"""Hydra's config groups: the settings class and the protocol that a dataset's or a model's name stands for."""

from functools import cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from orchestrator.planning.layers import Layer, read_yaml
from trainables.numerics.identifiers import import_class

CONF = Path(__file__).parents[1] / "conf"
DEFAULT_OPTIONS = {"data": "demo", "model": "concat"}


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


@cache
def defaults_layer(data: str, model: str) -> Layer:
    """The weakest layer: `data._target_`, `model._target_`, and the dataset's protocol."""
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose(overrides=[f"+model={model}", f"+data={data}"])
    return Layer.of(f"the protocol of data={data}", OmegaConf.to_container(config, resolve=True))


@cache
def settings_class(group: str, option: str) -> type[Any]:
    """Straight from the option's file, since Hydra takes a tenth of a second to compose."""
    written = read_yaml(CONF / group / f"{option}.yaml")
    return import_class(written.get(group, written)["_target_"])
