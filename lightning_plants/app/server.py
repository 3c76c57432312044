"""The app's routes."""

import io
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from PIL import Image

from lightning_plants.app.guard import MAX_UPLOAD_MB, Guard
from lightning_plants.app.labels import Labels
from lightning_plants.app.session import Session
from lightning_plants.app.workspace import Conflict
from lightning_plants.core.errors import UserError

_STATIC = Path(__file__).parent / "static"
Side = Annotated[int, Query(ge=16, le=4096)]


def _json(content: Any, status: int = 200) -> Response:
    """A JSON response, in ASCII, as a file's name need not be valid Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def _jpeg(picture: Image.Image) -> Response:
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return Response(file.getvalue(), media_type="image/jpeg")


def make_app(session: Session, token: str) -> FastAPI:
    """The FastAPI app that serves a session to whoever has the token."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, token=token)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.exception_handler(UserError)
    @app.exception_handler(OSError)
    def refuse(_: Request, error: Exception) -> Response:
        return _json({"error": str(error)}, 409 if isinstance(error, Conflict) else 400)

    @app.exception_handler(RequestValidationError)
    def refuse_request(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 400)

    @app.get("/")
    def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/api/state")
    def state(photos: bool = False) -> Response:
        info: dict[str, Any] = {"has_model": bool(session.loading), "upload_mb": MAX_UPLOAD_MB}
        if folder := session.workspace:
            info |= {
                "root": str(folder.disk.root),
                "format": folder.format,
                "names": folder.names(),
            }
            info |= {"statuses": folder.statuses(), "may_choose": folder.may_choose}
            info |= {"objects": bool(folder.store), "classes": bool(folder.classes)}
            info |= {"outlines": bool(folder.store and folder.store.has_outlines)}
            info |= {"photos": folder.photos} if photos else {}
        return _json(info)

    @app.get("/api/model")
    def model() -> Response:
        return _json(session.recogniser.describe())

    @app.post("/api/format")
    def choose(format: Annotated[str, Body(embed=True)]) -> Response:
        session.folder.choose(format)
        return state()

    @app.post("/api/unlabelled")
    def settle(are_empty: Annotated[bool, Body(embed=True)]) -> Response:
        session.folder.settle(are_empty)
        return state()

    @app.get("/api/order")
    def order(by: str) -> Response:
        return _json(session.order(by))

    @app.post("/api/uploads")
    async def upload(request: Request) -> Response:
        return _json(session.upload(await request.body()))

    @app.get("/api/photos/{number}/labels")
    def labels(number: int) -> Response:
        """A photo's size and labels. Damaged labels give a `fault`, so the photo still shows."""
        name = session.name(number)
        info: dict[str, Any] = {"size": session.folder.header_of(name).size}
        try:
            return _json(info | session.folder.load(name).model_dump())
        except UserError as error:
            return _json(info | Labels().model_dump() | {"fault": str(error)})

    @app.put("/api/photos/{number}/labels")
    def save(number: int, edited: Labels) -> Response:
        version = session.folder.save(session.name(number), edited)
        session.forget_rank(number)
        return _json({"version": version})

    @app.get("/api/photos/{number}/proposals")
    def proposals(number: int) -> Response:
        return _json(session.proposals(number))

    @app.get("/api/photos/{number}/picture")
    def picture(
        number: int,
        side: Side = 2048,
        window: Annotated[list[int] | None, Query(min_length=4, max_length=4)] = None,
    ) -> Response:
        return _jpeg(session.picture(number, side, tuple(window) if window else None))

    @app.get("/api/photos/{number}/{kind}")
    def overlay(
        number: int, kind: Literal["drawing", "explanation"], threshold: float, side: Side = 2048
    ) -> Response:
        return _jpeg(getattr(session.recogniser, kind)(session.frame(number), side, threshold))

    return app
