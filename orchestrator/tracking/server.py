"""MLflow's server, in this process, on one loopback port and behind a token."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import requests
import uvicorn
from starlette.types import ASGIApp

from orchestrator.tracking.authentication import CHALLENGE, TOKEN_VARIABLE, TokenAuthentication
from trainables.errors import InputError
from trainables.storage.place import Place

HOST = "127.0.0.1"
DEFAULT_PORT = 5000
SHUTDOWN_TIMEOUT_SECONDS = 5
PROBE_TIMEOUT_SECONDS = 10


def open_listener(port: int | None) -> socket.socket:
    """Listen on `port`, or else on MLflow's default port or any free one.

    The socket stays open from here on, so no other account can take the port and receive the token.
    """
    for candidate in (DEFAULT_PORT, 0) if port is None else (port,):
        with suppress(OSError, OverflowError):
            listener = socket.create_server((HOST, candidate))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response waits 40 ms
            return listener
    raise InputError(f"Port {port} is not free. Choose another with --port.")


def create_app(database_uri: str, artifacts: Path, store_root: Place, token: str) -> ASGIApp:
    """Configure MLflow as `mlflow server` does, which offers no hook for middleware. Call it once per process."""
    os.environ.update(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_SERVER_ENABLE_MCP="false")
    from mlflow.server import constants
    from mlflow.server.assistant.api import assistant_router
    from mlflow.server.fastapi_app import create_fastapi_app
    from mlflow.server.handlers import initialize_backend_stores

    from orchestrator.tracking.annotation_hook import AnnotationHook

    artifact_root = "mlflow-artifacts:/"
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = database_uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_root
    os.environ[constants.ARTIFACTS_DESTINATION_ENV_VAR] = str(artifacts)
    os.environ[constants.SERVE_ARTIFACTS_ENV_VAR] = "true"
    initialize_backend_stores(database_uri, database_uri, artifact_root)
    assistant_router.routes.clear()  # the assistant runs shell commands
    return TokenAuthentication(AnnotationHook(create_fastapi_app(), database_uri, store_root), token)


def serve_app(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, which uvicorn raises again after its shutdown."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",  # MLflow uses it only for the assistant, jobs and MCP
        workers=1,
        access_log=False,  # it would contain the token
        log_level="error",
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    uvicorn.Server(config).run([listener])


def find_link_token(server_url: str) -> str | None:
    """Return MLFLOW_TRACKING_TOKEN if `server_url` runs this module, as a cluster's head does.

    Another kind of server would ignore a token in a link, and its token must not be printed.
    """
    if token := os.environ.get(TOKEN_VARIABLE):
        with suppress(requests.RequestException):
            response = requests.get(f"{server_url.rstrip('/')}/health", timeout=PROBE_TIMEOUT_SECONDS)
            return token if response.headers.get("WWW-Authenticate") == CHALLENGE else None
    return None
