"""Where a store's MLflow data is."""

from pathlib import Path
from urllib.parse import quote

from orchestrator.passwords import without_password
from orchestrator.planning.run_settings import Locations
from trainables.errors import InputError

DATABASE, ARTIFACTS = "mlflow.db", "artifacts"
VIEW = "study"  # the name of the table's layout, which is kept in a tag of the experiment
VIEW_TAG = f"mlflow.sharedViewState.{VIEW}"
SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql", "databricks")


def tracking_uri(locations: Locations) -> str:
    if locations.mlflow_uri is None:
        return own_database_uri(locations.local_folder)
    scheme, separator, _ = locations.mlflow_uri.partition("://")
    if not separator or scheme.lower().partition("+")[0] not in SCHEMES:
        prefix = "" if separator and scheme.isalnum() else "unknown://"
        shown = without_password(prefix + locations.mlflow_uri).removeprefix(prefix)
        raise InputError(
            f"mlflow.uri (or MLFLOW_TRACKING_URI) is {shown}, which is neither a "
            "server nor a database. Give one such as http://127.0.0.1:5000 or sqlite:////path/mlflow.db."
        )
    return locations.mlflow_uri


def own_database_uri(store: Path) -> str:
    return f"sqlite:///{quote(str(store / DATABASE))}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def experiment_link(server: str, experiment_id: str, token: str | None) -> str:
    # Without a workflow type, the UI opens in its GenAI mode, which does not show runs.
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    login = f"?token={quote(token)}" if token else ""
    return f"{server.rstrip('/')}/{login}#/experiments/{experiment_id}/runs?{query}"
