"""The app's routes. Each that changes something answers with the new state."""

import io
import json
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, Response
from PIL import Image
from pydantic import FiniteFloat

from lightning_plants.app.desk import key_of
from lightning_plants.app.labels import Box, Labels, Shape
from lightning_plants.app.session import Session
from lightning_plants.app.workspace import DONE
from lightning_plants.core.errors import UserError, require

Side = Annotated[int, Query(ge=16, le=4096)]
Text = Annotated[str, Body(embed=True)]
MaybeText = Annotated[str | None, Body(embed=True)]
Flag = Annotated[bool, Body(embed=True)]
MaybeBox = Annotated[Box | None, Body(embed=True)]
Numbers = Annotated[list[int], Body(embed=True, max_length=4)]
Kind = Literal["training", "table"]

_CROPS = 200
# A report is a page of its own, with no script, whose pictures and styles are inside it.
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def as_json(content: Any, status: int = 200) -> Response:
    """A JSON response, in ASCII, as a file's name need not be valid Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def _jpeg(picture: Image.Image) -> Response:
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return Response(file.getvalue(), media_type="image/jpeg")


def photos(app: FastAPI, session: Session) -> None:
    """Pictures, and what the trained model makes of them."""

    @app.post("/api/uploads")
    async def upload(request: Request) -> Response:
        return as_json(await run_in_threadpool(session.photos.upload, await request.body()))

    @app.get("/api/photos/{number}/picture")
    def picture(
        number: int,
        side: Side = 2048,
        window: Annotated[list[int] | None, Query(min_length=4, max_length=4)] = None,
    ) -> Response:
        return _jpeg(session.photos.picture(number, side, tuple(window) if window else None))

    @app.get("/api/photos/{number}/found")
    def found(number: int) -> Response:
        return as_json(session.found(number))

    @app.get("/api/photos/{number}/overlays/{kind}")
    def overlay(
        number: int, kind: Literal["drawing", "explanation"], threshold: float, side: Side = 2048
    ) -> Response:
        return _jpeg(getattr(session.recogniser, kind)(session.frame(number), side, threshold))


def editing(app: FastAPI, session: Session) -> None:
    """Labels, classes and the history."""

    def state(**more: Any) -> Response:
        return as_json({"state": session.state(), **more})

    @app.get("/api/photos/{number}/labels")
    def labels(number: int) -> Response:
        """A photo's size and labels. Damaged labels give a `fault`, so the photo still shows."""
        name, desk = session.photos.name(number), session.desk
        about: dict[str, Any] = {"size": session.photos.size(number), "key": key_of(name)}
        about["is_begun"] = desk.workspace.statuses()[number] == DONE
        about["scale"] = desk.journal.setting(f"scale {key_of(name)}")
        try:
            return as_json(
                about | desk.sheet(name).model_dump() | {"file": desk.workspace.file_of(name)}
            )
        except UserError as error:
            return as_json(about | {"fault": str(error)})

    @app.post("/api/edit")
    def edit(key: Text, id: Text, labels: Labels, parent: MaybeText = None) -> Response:
        session.desk.edit(key, id, parent, labels)
        return state()

    @app.post("/api/save")
    def save(key: MaybeText = None, overwrites: Flag = False) -> Response:
        session.desk.save([session.desk.name_of(key)] if key else None, overwrites)
        return state()

    @app.post("/api/take_from_disk")
    def take_from_disk(key: Text) -> Response:
        session.desk.take_from_disk(key)
        return state()

    @app.post("/api/history")
    def history(backwards: Flag) -> Response:
        return state(**session.desk.step(backwards))

    @app.post("/api/format")
    def choose(format: Text) -> Response:
        session.desk.choose_format(format)
        return state()

    @app.post("/api/unlabelled")
    def settle(are_empty: Flag) -> Response:
        session.desk.workspace.settle(are_empty)
        return state()

    @app.post("/api/classes")
    def add_class(name: Text) -> Response:
        with session.desk.lock:
            name = session.desk.classes.add(name)
        return state(name=name)

    @app.post("/api/recast")
    def recast(old: Text, new: MaybeText = None, only_counts: Flag = False) -> Response:
        return state(**session.desk.recast(old, new, only_counts))

    @app.post("/api/match")
    def match(model_name: Text, name: Text) -> Response:
        session.match(model_name, name)
        return state()

    @app.get("/api/crops")
    def crops(name: str, start: Annotated[int, Query(ge=0)] = 0) -> Response:
        return as_json(session.crops(name, start, _CROPS))

    @app.post("/api/relabel")
    def relabel(
        places: Annotated[dict[int, list[int]], Body()], old: Text, new: MaybeText = None
    ) -> Response:
        session.desk.relabel({session.photos.name(n): own for n, own in places.items()}, old, new)
        return state()


def helpers(app: FastAPI, session: Session) -> None:
    """Proposals, outlines, rankings and traits."""

    @app.post("/api/source")
    def source(
        source: Annotated[Literal["model", "learner", "none"], Body(embed=True)],
    ) -> Response:
        session.choose_source(source)
        return as_json({"state": session.state()})

    @app.post("/api/photos/{number}/learnt")
    def learnt(number: int, ahead: Numbers) -> Response:
        return as_json(session.learnt(number, ahead))

    @app.post("/api/photos/{number}/encode")
    def encode(number: int, ahead: Numbers, view: MaybeBox = None) -> Response:
        session.outliner.prepare(number, view, ahead)
        return as_json({})

    @app.post("/api/photos/{number}/outline")
    def outline(
        number: int,
        clicks: Annotated[list[tuple[FiniteFloat, FiniteFloat, bool]], Body(max_length=100)],
        box: MaybeBox = None,
        view: MaybeBox = None,
    ) -> Response:
        require(bool(clicks or box), "Give a click or a box.")
        return as_json(session.outliner.of_clicks(number, view, box, clicks))

    @app.post("/api/photos/{number}/outlines")
    def outlines(
        number: int, boxes: Annotated[list[Box], Body(embed=True, max_length=5000)]
    ) -> Response:
        return as_json(session.outliner.of_boxes(number, boxes))

    @app.get("/api/order")
    def order(by: Literal["doubt", "disagreement"]) -> Response:
        return as_json(session.order(by))

    @app.get("/api/photos/{number}/disputes")
    def disputes(number: int) -> Response:
        verdict = session.rankings["disagreement"].verdict(number)
        return as_json(verdict and {"why": verdict.why, "boxes": verdict.boxes})

    @app.post("/api/photos/{number}/scale")
    def scale(number: int, line: Annotated[Box, Body()], length: Text) -> Response:
        from lightning_plants.app.traits import drawn_scale

        drawn = {"line": line, "length": length, "text": drawn_scale(line, length)}
        session.desk.journal.set(f"scale {key_of(session.photos.name(number))}", drawn)
        return as_json(drawn)

    @app.post("/api/photos/{number}/traits")
    def traits(
        number: int, objects: Annotated[list[Shape], Body()], scale: MaybeText = None
    ) -> Response:
        from lightning_plants.app.traits import traits_table

        return as_json(traits_table(session.photos.frame(number), objects, scale))


def jobs(app: FastAPI, session: Session) -> None:
    """Training, and tables of the whole folder."""

    def job(kind: str) -> Any:
        require(kind in session.jobs, f"No {kind} was started.")
        return session.jobs[kind]

    @app.post("/api/configs")
    def configs() -> Response:
        return as_json({"configs": session.configs(), "state": session.state()})

    @app.post("/api/train")
    def train(
        config: Text, epochs: Annotated[int | None, Body(ge=1, le=10_000)] = None
    ) -> Response:
        session.train(config, epochs)
        return as_json({"state": session.state()})

    @app.post("/api/tabulate")
    def tabulate(
        what: Annotated[Literal["results", "traits", "labels"], Body()], scale: MaybeText = None
    ) -> Response:
        session.tabulate(what, scale)
        return as_json({"state": session.state()})

    @app.post("/api/jobs/{kind}/stop")
    def stop(kind: Kind) -> Response:
        job(kind).stop()
        return as_json({"state": session.state()})

    @app.get("/api/jobs/{kind}/files/{name}")
    def file(kind: Kind, name: str) -> Response:
        return FileResponse(
            job(kind).file(name), headers={"content-security-policy": _REPORT_POLICY}
        )

    @app.get("/api/jobs/{kind}/rows/{name}")
    def rows(kind: Kind, name: str) -> Response:
        return as_json(job(kind).rows(name))
