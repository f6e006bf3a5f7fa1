"""Say what a study would train on: pairs and objects, all that was dropped, clipped or renamed, and a contact sheet."""

import argparse

from orchestrator.commands.options import add_json, add_overrides, write_json
from trainables.cache_use import using_cache
from trainables.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser, "data=dronevehicle data.root=PATH")
    add_json(parser)


@using_cache()
def run(arguments: argparse.Namespace) -> int:
    from orchestrator.planning.arms import resolve_data
    from orchestrator.planning.knobs import check_spelling
    from orchestrator.planning.layers import command_line_layer, machine_layers, suggestion
    from orchestrator.planning.run_settings import Locations
    from orchestrator.planning.typed import read_settings
    from orchestrator.report.data_check import format_check, summarise_check
    from orchestrator.store.location import explain_write_error
    from trainables.data.loading import check_dataset
    from trainables.digests import digest
    from trainables.files import replacing, write_text

    given = command_line_layer(arguments.overrides)
    check_spelling(given, Locations.names(), with_spaces=False)
    layers = [*machine_layers(), given]
    (name, reader, train), *others = resolve_data(layers)
    if others:
        raise InputError("check-data takes one dataset, and one fold.")
    known = {f"{prefix}.{own}" for prefix in ("data", f"data.{name}") for own in ("name", *reader.names())}
    for key in given.values.keys() - known:
        if key.startswith(("data.", "model.")):
            choices = [own for own in known if own.count(".") == 1]
            raise InputError(f"{key} is not a setting of data={name}. {suggestion(key, choices)}")

    dataset, problems = check_dataset(reader)
    print(format_check(name, dataset, problems), flush=True)

    from orchestrator.report.figures.contact_sheet import contact_sheet  # it imports torch

    locations = read_settings(Locations, layers)
    kind = "synthetic" if dataset.synthetic else name
    data_digest = digest(reader.model_dump(mode="json"), dataset.training_digest)
    folder = locations.local_folder / "checks" / f"{kind}-{data_digest[:10]}"
    sheet, listed = folder / "contact_sheet.png", folder / "problems.txt"
    try:
        write_text(listed, "".join(f"{problem.text}\n" for problem in problems))
        with replacing(sheet) as partial:
            contact_sheet(dataset, train).save(partial, "PNG", compress_level=1)
    except OSError as error:
        raise explain_write_error(locations.store_root, error) from None
    print(f"\nContact sheet:  {sheet}" + (f"\nAll problems:   {listed}" if problems else ""))
    write_json(arguments.json, summarise_check(dataset, problems) | {"contact_sheet": str(sheet)})
    return 0
