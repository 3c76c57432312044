"""Only the app's user can reach it: not another account on the machine, nor another web page."""

import re
import secrets
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_UPLOAD_MB = 100

# Any port, as an SSH tunnel may listen on another one.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_PUBLIC = re.compile(r"/|/static/[\w.]+")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """ASGI middleware that checks each request's host, origin, token and length."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self._token = app, token.encode()

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        headers = request.headers
        host, length = headers.get("host", ""), headers.get("content-length", "0")
        if (
            not _LOCAL_HOST.fullmatch(host)
            or headers.get("origin", f"http://{host}") != f"http://{host}"
        ):
            return 403, "The app answers its own page alone, on localhost."
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        token = bearer or request.query_params.get("token", "")
        if not (
            _PUBLIC.fullmatch(request.scope["path"])
            or secrets.compare_digest(token.encode(), self._token)
        ):
            return 401, "Open the link that `lightning app` printed, with its token."
        if "transfer-encoding" in headers or not length.isdecimal():
            return 411, "A request must state its length."
        if int(length) > MAX_UPLOAD_MB * 10**6:
            return 413, f"That is more than the limit of {MAX_UPLOAD_MB} MB."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        app = self.app
        if scope["type"] != "lifespan" and (refusal := self._refusal(HTTPConnection(scope))):
            app = JSONResponse({"error": refusal[1]}, refusal[0])
        await app(scope, receive, send_with_headers)
