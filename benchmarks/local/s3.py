"""An S3 server (moto) whose faults can be switched on."""

import io
import logging
import random
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

ERROR = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class LocalS3:
    def __init__(self, seed: int = 0) -> None:
        self.recover()
        self._luck, self._app, self._turn = random.Random(seed), create_backend_app("s3"), threading.Lock()
        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.server_port}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
        }
        session = boto3.Session("testing", "testing", region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.environment["AWS_ENDPOINT_URL"])

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def recover(self) -> None:
        self.down = False  # connections are cut
        self.error_share = 0.0  # half of these are refused, and half are carried out but never answered
        self.ignored_headers: set[str] = set()  # conditions of a PUT, such as "If-Match"
        self.rejects_if_match: Callable[[str], bool] = lambda etag: False  # a PUT gets 412 even for the current ETag
        self.before: Callable[[str, str], None] = lambda method, path: None
        self.requests: Counter[str] = Counter()
        self.faults = 0

    def _serve(self, request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        self.requests[request["REQUEST_METHOD"]] += 1
        self.before(request["REQUEST_METHOD"], request["PATH_INFO"])
        body = request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        whole = len(body) == int(request.get("CONTENT_LENGTH") or 0)
        request["wsgi.input"] = io.BytesIO(body)
        if request["REQUEST_METHOD"] == "PUT":
            self._alter_conditions(request)
        draw = self._luck.random()
        self.faults += self.down or draw < self.error_share
        if not self.down and draw < self.error_share / 2:
            respond("503 Slow Down", [("Content-Type", "application/xml")])
            return [ERROR]
        if whole and not self.down:
            with self._turn:  # S3 checks a write's condition and carries it out in one step; moto does not
                answer = list(self._app(request, respond))
            if draw >= self.error_share:
                return answer
        with suppress(OSError):
            request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        raise ConnectionError

    def _alter_conditions(self, request: dict[str, Any]) -> None:
        for header in self.ignored_headers:
            request.pop(f"HTTP_{header.upper().replace('-', '_')}", None)
        if (etag := request.get("HTTP_IF_MATCH")) and self.rejects_if_match(etag):
            request["HTTP_IF_MATCH"] = '"matches-no-object"'
