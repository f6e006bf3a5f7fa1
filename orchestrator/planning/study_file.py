"""Study files: a description, arms that are listed or generated, and settings that all arms share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.planning.designs import DESIGNS, Design
from orchestrator.planning.layers import Layer, read_yaml, suggestion
from orchestrator.planning.space_entries import is_space_key
from trainables.errors import InputError

BUILT_IN = Path(__file__).parents[1] / "studies"


@dataclass(frozen=True)
class StudyFile:
    name: str
    description: str
    shared: Layer
    arms: dict[str, tuple[Layer, ...]]  # the listed ones, then the design's; each with its layers, the weakest first
    design: Design


def built_in_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}


def load_study_file(name_or_path: str) -> StudyFile:
    built_in = built_in_studies()
    path = built_in.get(name_or_path, Path(name_or_path).expanduser())
    if not path.is_file():
        raise InputError(
            f"'{name_or_path}' is neither a built-in study nor a file. {suggestion(name_or_path, built_in)}"
        )
    content = read_yaml(path)
    sections = content if isinstance(content, dict) else {}
    listed, description = sections.pop("arms", None), sections.pop("description", None)
    designs = {name: sections.pop(name) for name in DESIGNS if name in sections}
    beside = (path.resolve().parent,)
    shared = Layer.of(path.name, sections, beside).with_included()
    if not listed and not designs and any(map(is_space_key, shared.values)):
        listed = {_model_name(shared): {}}
    if not isinstance(listed, dict | None) or not (listed or designs):
        raise InputError(
            f"{path} has no arms. Under `arms:`, give each a name and settings: `baseline: {{model: concat}}`. "
            f"Or generate them with one of: {', '.join(DESIGNS)}."
        )
    if len(designs) > 1:
        raise InputError(f"{path} has the designs {' and '.join(designs)}. Keep one, and give the other its own file.")

    def layer(part: str, values: Any) -> Layer:
        return Layer.of(f"{part} of {path.name}", values or {}, beside).with_included()

    arms = {str(name): (layer(f"arm '{name}'", values),) for name, values in (listed or {}).items()}
    made = (DESIGNS[name](given, f"`{name}` of {path.name}", layer) for name, given in designs.items())
    design = next(made, Design({}))
    if repeated := arms.keys() & design.arms.keys():
        raise InputError(f"{path} lists the arm '{min(repeated)}', which its design also makes. Rename it.")
    return StudyFile(
        name=path.stem,
        description=str(description or "").strip(),
        shared=shared,
        arms={**arms, **design.arms},
        design=design,
    )


def _model_name(shared: Layer) -> str:
    """A search needs no arms. Its one arm is named after its model."""
    return str(shared.values.get("model._target_") or shared.values.get("model.name") or "model").rpartition(".")[2]
