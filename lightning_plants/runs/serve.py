"""`lp.serve`: the app."""

import gc
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from lightning_plants.core.errors import UserError, check_range, require
from lightning_plants.core.messages import say
from lightning_plants.core.system.output_folder import PathLike, as_path
from lightning_plants.runs.processes import handling_stops

PORT = 8321


def serve(
    model: PathLike | None = None,
    root: PathLike | None = None,
    *,
    format: str | None = None,
    class_column: str | None = None,
    port: int | None = None,
    device: str | None = None,
    **parts: str | None,
) -> None:
    """Serve the page that recognises and labels photos, to this computer alone, until Ctrl-C.

    Args:
        model: A run, a model file or an .onnx file.
        root: The folder of photos to label.
        format: yolo, voc, labelme or csv for a new folder; or which to edit, of several.
        class_column: The CSV column that holds the class.
        port: By default 8321, if that is free.
        device: By default a GPU if there is one.
        parts: `backbone`, `neck` and `head`, as for `load`.
    """
    check_range("--port", port, 0, 65535)
    require(bool(model or root), "Give a MODEL, or --data.root with photos, or both.")
    require(not model or as_path(model).exists(), f"{model} does not exist.")
    try:
        import uvicorn

        from lightning_plants.app.server import make_app
    except ImportError as error:
        raise UserError("The app needs the app extra, or: pip install fastapi uvicorn") from error
    from lightning_plants.app.guard import Access
    from lightning_plants.app.session import Session
    from lightning_plants.app.workspace import Workspace

    workspace = Workspace(as_path(root), format, class_column) if root else None
    session = Session(workspace, model, parts, device)
    with _listen(port) as listener, ThreadPoolExecutor(1) as pool, closing(session):
        port = listener.getsockname()[1]
        access = Access.fresh(workspace.journal.folder / f"key-{port}" if workspace else None)
        app = make_app(session, access)
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
        server = uvicorn.Server(config)
        say(f"Open http://127.0.0.1:{port}/?token={access.token}")
        say(f"From another computer, first: ssh -L {port}:127.0.0.1:{port} {socket.gethostname()}")
        say("Ctrl-C ends the app.")
        gc.freeze()
        gc.enable()
        given = session.start()
        # In a thread, as a notebook's own event loop is running in this one.
        serving = pool.submit(server.run, [listener])
        with handling_stops(lambda _: setattr(server, "should_exit", True)):
            while wait([serving], timeout=0.5).not_done:  # a bare wait is deaf to Ctrl-C on Windows
                server.should_exit |= bool(given and given.done() and given.exception())
        serving.result()
    if given and given.done():
        given.result()


def _listen(port: int | None) -> socket.socket:
    """Listen on the loopback address. Unless a port is given, any will do if the usual is taken."""
    try:
        return socket.create_server(("127.0.0.1", PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise UserError(
            f"Port {port} cannot be used ({error.strerror}). Give another --port."
        ) from error
