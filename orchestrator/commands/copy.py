"""Copy a built-in study, a search space, the example block or a cluster's file into the current folder, to edit."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from orchestrator.planning.layers import suggestion
from orchestrator.planning.space_entries import built_in_spaces
from orchestrator.planning.study_file import built_in_studies
from trainables.errors import InputError

TEMPLATES = Path(__file__).parents[1] / "cloud" / "templates"
EXAMPLE = Path(__file__).parents[1] / "examples" / "gated_fusion.yaml"  # a study, with its block beside it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a study, a search space, gated_fusion, lab or box")
    parser.add_argument("target", nargs="?", type=Path, metavar="FILE", help="by default, NAME.yaml")


def run(arguments: argparse.Namespace) -> int:
    files = built_in_studies() | built_in_spaces() | {name: TEMPLATES / f"{name}.yaml" for name in ("lab", "box")}
    files[EXAMPLE.stem] = EXAMPLE
    name = arguments.name.lower().removesuffix(".yaml")
    if name == "up":
        raise InputError("up.yaml needs your account's values. `orchestrator cloud` writes it.")
    if name not in files:
        raise InputError(f"'{arguments.name}' is not built in. {suggestion(name, files)}")
    target = (arguments.target or Path()).expanduser()
    target = target / files[name].name if target.is_dir() else target
    if target.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{target} is neither a folder nor a name that ends in .yaml.")
    copies = {target: files[name]}
    if files[name] == EXAMPLE:
        block = EXAMPLE.with_suffix(".py")
        copies[target.with_name(block.name)] = block
    _write_new(copies)
    shadows = files[name].parent not in (TEMPLATES, EXAMPLE.parent)
    hint = " Use it by its file's name: the bare name means the built-in one." if shadows else ""
    print(f"Wrote {' and '.join(map(str, copies))}.{hint}")
    return 0


def _write_new(copies: dict[Path, Path]) -> None:
    """All of them, or none."""
    with ExitStack() as undo:
        for target, source in copies.items():
            content = source.read_bytes()
            try:
                with target.open("xb") as copy:
                    undo.callback(target.unlink)
                    copy.write(content)
            except OSError as error:
                raise InputError(
                    f"Cannot write {target}: {error.strerror}. Give another place after the name."
                ) from None
        undo.pop_all()
