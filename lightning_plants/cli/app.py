"""`lightning app`."""

import gc
import secrets
import socket
from contextlib import suppress
from typing import Any

from lightning_plants.cli import options
from lightning_plants.cli.main import Parser
from lightning_plants.core.errors import UserError, require

_PORT = 8321


def _listen(port: int | None) -> socket.socket:
    """On the loopback address alone. Unless a port is given, any will do if the usual is taken."""
    try:
        return socket.create_server(("127.0.0.1", _PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise UserError(
            f"Port {port} cannot be used ({error.strerror}). Give another --port."
        ) from error


def main(args: list[str]) -> None:
    parser = Parser("app")
    add = parser.add_argument
    options.add_model(parser, "a run folder, a model file or an .onnx file", nargs="?")
    add("--data.root", dest="root", type=options.path, metavar="DIR", help="the photos to label")
    about = "yolo, voc, labelme or csv for a new folder; or which to edit, of several"
    add("--data.format", dest="format", metavar="X", help=about)
    add(
        "--data.class_column",
        dest="column",
        metavar="X",
        help="the CSV column that holds the class",
    )
    add(
        "--port",
        type=options.number(int, 0, 65535),
        metavar="N",
        help=f"(default: {_PORT}, if free)",
    )
    options.add_device(parser)
    given = parser.parse_args(args)
    require(bool(given.model or given.root), "Give a MODEL, or --data.root with photos, or both.")
    require(not given.model or options.path(given.model).exists(), f"{given.model} does not exist.")
    try:
        import uvicorn

        from lightning_plants.app.server import make_app
    except ImportError as error:
        raise UserError("The app needs the app extra, or: pip install fastapi uvicorn") from error
    from lightning_plants.app.session import Session
    from lightning_plants.app.workspace import Workspace

    def load() -> Any:
        from lightning_plants.app.recogniser import Recogniser

        return Recogniser(given.model, vars(given), given.device)

    workspace = given.root and Workspace(given.root, given.format, given.column)
    session, token = Session(workspace, load if given.model else None), secrets.token_urlsafe(24)
    config = uvicorn.Config(
        make_app(session, token), log_level="warning", ws="none", timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)

    def end_if_refused(loading: Any) -> None:
        server.should_exit |= loading.exception() is not None

    if session.loading:
        session.loading.add_done_callback(end_if_refused)
    with _listen(given.port) as listener:
        port = listener.getsockname()[1]
        print(f"Open http://127.0.0.1:{port}/?token={token}")
        print(
            f"From another computer, first: ssh -L {port}:127.0.0.1:{port} {socket.gethostname()}"
        )
        print("Ctrl-C ends the app.", flush=True)
        gc.freeze()
        gc.enable()
        session.start()
        with suppress(KeyboardInterrupt):
            server.run([listener])
    if session.loading and session.loading.done():
        session.loading.result()
