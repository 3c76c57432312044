"""The app's server: the page, its guard, and how refusals reach it."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles

from lightning_plants.app import routes
from lightning_plants.app.guard import MAX_UPLOAD_MB, Access, Guard
from lightning_plants.app.journal import JournalFault
from lightning_plants.app.photos import Gone
from lightning_plants.app.routes import as_json
from lightning_plants.app.session import Session
from lightning_plants.app.workspace import Conflict
from lightning_plants.core.errors import UserError
from lightning_plants.inference.drawing import COLOURS

_STATIC = Path(__file__).parent / "static"
_STATUS: dict[type, int] = {Conflict: 409, Gone: 410, JournalFault: 503}


def make_app(session: Session, access: Access) -> FastAPI:
    """The FastAPI app that serves a session to whoever has the token."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, access=access)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.exception_handler(UserError)
    @app.exception_handler(OSError)
    def refuse(_: Request, error: Exception) -> Response:
        return as_json({"error": str(error)}, _STATUS.get(type(error), 400))

    @app.exception_handler(RequestValidationError)
    def refuse_request(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return as_json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 400)

    @app.get("/")
    def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/api/start")
    def start() -> Response:
        """The state, with what never changes."""
        state = session.state() | {
            "key": access.key,
            "upload_mb": MAX_UPLOAD_MB,
            "colours": COLOURS,
        }
        return as_json(
            state | {"photos": session.desk.workspace.photos if "root" in state else None}
        )

    @app.get("/api/state")
    def state() -> Response:
        return as_json(session.state())

    for add in (routes.photos, routes.editing, routes.helpers, routes.jobs):
        add(app, session)
    return app
