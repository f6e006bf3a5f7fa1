"""Saves a note or tag to the store as soon as a user edits it through our MLflow server."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.tracking.annotations import AnnotationFiles, get_annotation_name, get_user_tags, is_study_experiment
from trainables.storage.place import Place

# The UI calls /ajax-api. Batches under /api are left out, since the mirror sends one for every epoch.
EDIT_ROUTE = re.compile(
    r"api/2\.0/mlflow/(runs/(set|delete)-tag|experiments/(set|delete)-experiment-tag)$"
    r"|/ajax-api/2\.0/mlflow/runs/log-batch$"
)


class Annotation(NamedTuple):
    study_id: str
    name: str
    user_tags: dict[str, str]


class AnnotationHook:
    """ASGI middleware. The response waits for the store, so a note that the UI shows as saved is in the store."""

    def __init__(self, app: ASGIApp, database_uri: str, store_root: Place) -> None:
        self._app, self._client, self._store_root = app, MlflowClient(database_uri), store_root
        self._lock = asyncio.Lock()  # the UI sends the edits of several tags at once

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not EDIT_ROUTE.search(scope["path"]):
            await self._app(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        unread: list[Message] = [{"type": "http.request", "body": body}]
        response: asyncio.Queue[Message] = asyncio.Queue()

        async def replay_request() -> Message:
            return unread.pop() if unread else await receive()

        async with self._lock:
            before = await run_in_threadpool(self._read_annotation, body)
            await self._app(scope, replay_request, response.put)
            if before and (after := await run_in_threadpool(self._read_annotation, body)):
                files = await run_in_threadpool(AnnotationFiles, self._store_root, before.study_id)
                await run_in_threadpool(files.apply_edit, before.name, before.user_tags, after.user_tags)
        while not response.empty():
            await send(response.get_nowait())

    def _read_annotation(self, body: bytes) -> Annotation | None:
        """Return None unless the request names a run or experiment of a study. MLflow reports a malformed request."""
        with suppress(ValueError, AttributeError, TypeError, KeyError, MlflowException):
            request: Mapping[str, Any] = json.loads(body)
            run_id = request.get("run_id") or request.get("run_uuid")
            run = self._client.get_run(run_id) if run_id else None
            experiment = self._client.get_experiment(run.info.experiment_id if run else request["experiment_id"])
            tags = run.data.tags if run else experiment.tags
            if (name := get_annotation_name(tags)) and is_study_experiment(experiment.name, experiment.tags):
                return Annotation(experiment.name, name, get_user_tags(tags))
        return None
