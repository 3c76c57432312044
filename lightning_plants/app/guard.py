"""Only the app's user can reach it: not another account on the machine, nor another web page."""

import hmac
import os
import re
import secrets
from pathlib import Path
from typing import Any, NamedTuple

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


class Access(NamedTuple):
    """The token of one start of the app.

    It follows from a lasting `key`, which only a page that had a token is told, and a fresh `salt`,
    which anyone is. So an open page goes on after a restart, and an old link opens nothing.
    """

    key: str
    salt: str

    @classmethod
    def fresh(cls, file: Path | None = None) -> Access:
        """With the key that `file` keeps, if there is one."""
        key = secrets.token_hex(24)
        if file:
            with os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+") as kept:
                if not (stored := kept.read()):
                    kept.write(key)
            key = stored or key
        return cls(key, secrets.token_hex(16))

    @property
    def token(self) -> str:
        return hmac.new(self.key.encode(), self.salt.encode(), "sha256").hexdigest()[:40]


class Guard:
    """ASGI middleware that checks each request's host, origin, token and length."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self._access = app, access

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
            or secrets.compare_digest(token.encode(), self._access.token.encode())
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
                message["headers"] = [*(dict(_HEADERS) | dict(message.get("headers", ()))).items()]
            await send(message)

        app = self.app
        if scope["type"] != "lifespan" and (refusal := self._refusal(HTTPConnection(scope))):
            app = JSONResponse({"error": refusal[1], "salt": self._access.salt}, refusal[0])
        await app(scope, receive, send_with_headers)
