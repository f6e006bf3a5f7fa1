"""Token authentication for every route of the MLflow server.

Scripts send the token as a bearer token. A browser opens `/?token=...` once and gets a session cookie. Browsers send
a cookie to every port of a host, so another account's server on 127.0.0.1 would receive an ordinary one. This cookie
is therefore limited to an unguessable path, and the browser uses MLflow under that path.
"""

import hmac
import json
import secrets

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_VARIABLE = "MLFLOW_TRACKING_TOKEN"
CHALLENGE = 'Bearer realm="orchestrator"'
COOKIE_NAME = "orchestrator_session"
PAGE_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Frame-Options": "DENY"}
INSTRUCTIONS = f"Open the link that `orchestrator ui` prints. In a script, set {TOKEN_VARIABLE} to the token in it."

# Unlike cookies, localStorage is private to one port. It lets links without the session path work after a login.
SESSION_PAGE = """<!doctype html><title>MLflow</title>
<script>const path = %s; localStorage.orchestratorSession = path; location.replace(path + location.hash)</script>"""
LOGIN_PAGE = f"""<!doctype html><title>MLflow: token required</title>
<script>
const path = localStorage.orchestratorSession;
if (path && path !== location.pathname && !location.search) location.replace(path + location.hash);
</script>
<h1>MLflow needs a token</h1><p>{INSTRUCTIONS}</p>
<form><label>Token <input name="token" type="password" autofocus></label> <button>Log in</button></form>"""


def generate_token() -> str:
    return secrets.token_hex(24)


class TokenAuthentication:
    """ASGI middleware that answers 401 unless a request has the token or the session cookie."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        self._session_path = "/" + hmac.digest(token.encode(), b"path", "sha256").hex()[:24]
        self._cookie = hmac.digest(token.encode(), b"cookie", "sha256").hex()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)  # accepts only HTTP: the server enables neither WebSockets nor lifespan events
        path = scope["path"]
        has_link_token = _is_equal(request.query_params.get("token", ""), self._token)
        in_session_path = _is_equal(path[: len(self._session_path) + 1], f"{self._session_path}/")
        if has_link_token and path.endswith("/"):
            handler: ASGIApp = self._start_session()
        elif has_link_token or self._has_bearer_token(request) or (in_session_path and self._has_session(request)):
            handler = self._app
        else:
            handler = _reject_request(path)
        await handler({**scope, "root_path": self._session_path} if in_session_path else scope, receive, send)

    def _has_bearer_token(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _is_equal(token, self._token)

    def _has_session(self, request: Request) -> bool:
        """SameSite treats all ports of a host as one site, and MLflow's CORS rules allow every localhost origin."""
        origin = f"http://{request.headers.get('host')}"
        return (
            _is_equal(request.cookies.get(COOKIE_NAME, ""), self._cookie)
            and request.headers.get("origin", origin) == origin
            and request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        )

    def _start_session(self) -> Response:
        path = f"{self._session_path}/"
        response = HTMLResponse(SESSION_PAGE % json.dumps(path), headers=PAGE_HEADERS)
        response.set_cookie(COOKIE_NAME, self._cookie, path=path, httponly=True, samesite="strict")
        return response


def _reject_request(path: str) -> Response:
    headers = PAGE_HEADERS | {"WWW-Authenticate": CHALLENGE}
    if path.endswith("/"):
        return HTMLResponse(LOGIN_PAGE, 401, headers)
    return JSONResponse({"error_code": "UNAUTHENTICATED", "message": INSTRUCTIONS}, 401, headers)


def _is_equal(received: str, expected: str) -> bool:
    return hmac.compare_digest(received.encode(errors="replace"), expected.encode())
