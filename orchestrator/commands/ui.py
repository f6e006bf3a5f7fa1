"""Bring MLflow up to date with the store, serve it on loopback behind a token, and print a study's link."""

import argparse
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from orchestrator.commands.options import add_study
from orchestrator.passwords import redact_error, without_password
from trainables.errors import InputError

if TYPE_CHECKING:
    from orchestrator.store.store import Store
    from orchestrator.store.study_log import StudyLog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    parser.add_argument("--port", type=int, help="by default 5000, or any free one if that is taken")


def run(arguments: argparse.Namespace) -> int:
    from orchestrator.store.finding import find_study
    from orchestrator.tracking.address import ARTIFACTS, experiment_link, is_server, tracking_uri
    from orchestrator.tracking.authentication import TOKEN_VARIABLE, generate_token
    from orchestrator.tracking.server import HOST, create_app, find_link_token, open_listener, serve_app

    locations, store, log = find_study(arguments.study, arguments.overrides)
    if is_server(uri := tracking_uri(locations)):
        experiment_id, server_url = _update_mlflow(uri, store, log), without_password(uri)
        print(f"{log.study.id}: {experiment_link(server_url, experiment_id, find_link_token(server_url))}")
        return 0
    with open_listener(arguments.port) as listener:
        experiment_id, token = _update_mlflow(uri, store, log), generate_token()
        app = create_app(uri, store.local / ARTIFACTS, store.root, token)
        link = experiment_link(f"http://{HOST}:{listener.getsockname()[1]}", experiment_id, token)
        with suppress(KeyboardInterrupt):
            print(f"{log.study.id}: {link}")
            print(f"Keep the link private. For scripts, set {TOKEN_VARIABLE} to its token.")
            print("Ctrl-C stops the server.", flush=True)
            serve_app(app, listener)
    return 0


def _update_mlflow(uri: str, store: "Store", log: "StudyLog") -> str:
    """Mirror every study of `store`, and return the experiment id of the study of `log`."""
    from orchestrator.report.files import write_report
    from orchestrator.store.study_results import StudyResults
    from orchestrator.tracking.mirror import Mirror

    store.create_local()
    write_report(store, StudyResults.read(store, log))
    print("Bringing MLflow up to date.", file=sys.stderr)
    mirrors = {}
    try:
        for study_id in (own.study.id for own in store.study_logs()):
            mirror = mirrors[study_id] = Mirror(uri, store, store.study(study_id))
            mirror.sync_trials()
            mirror.sync_summary()
    except Exception as error:  # MLflow passes on the errors of whatever is behind it
        raise InputError(f"Cannot update MLflow at {without_password(uri)}: {redact_error(error, uri)[:500]}") from None
    return mirrors[log.study.id].experiment_id
