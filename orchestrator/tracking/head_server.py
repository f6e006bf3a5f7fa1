"""Serve MLflow on a cluster's head, behind the token in MLFLOW_TRACKING_TOKEN. The site file names the store."""

import argparse
import os
from pathlib import Path

from orchestrator.planning.layers import command_line_layer, machine_layers
from orchestrator.planning.run_settings import Locations
from orchestrator.planning.typed import read_settings
from orchestrator.tracking.address import ARTIFACTS, own_database_uri
from orchestrator.tracking.authentication import TOKEN_VARIABLE
from orchestrator.tracking.database import prepare_database
from orchestrator.tracking.server import create_app, open_listener, serve_app
from trainables.errors import InputError

MIN_TOKEN_LENGTH = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for the database and the artifacts")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, such as store=PATH")
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    if len(token := os.environ.get(TOKEN_VARIABLE, "")) < MIN_TOKEN_LENGTH:
        parser.error(f"{TOKEN_VARIABLE} has {len(token)} characters. Set it to {MIN_TOKEN_LENGTH} or more random ones.")
    directory = arguments.directory.absolute()
    try:
        with open_listener(arguments.port) as listener:
            store_root = read_settings(
                Locations, [*machine_layers(), command_line_layer(arguments.overrides)]
            ).store_root
            prepare_database(directory, store_root)
            serve_app(create_app(own_database_uri(directory), directory / ARTIFACTS, store_root, token), listener)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
