"""Driving the app's page in Chromium, with the server in a thread of the test's process."""

import socket
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import uvicorn

from helpers import noise, write
from lightning_plants.app.guard import Access
from lightning_plants.app.server import make_app
from lightning_plants.app.session import Session
from lightning_plants.app.workspace import Workspace

expect = pytest.importorskip("playwright.sync_api").expect


def bare_folder(count=3, root="data"):
    for number in range(count):
        write(Path(root, f"p{number}.jpg"), noise(number))
    return Path(root)


class App(ExitStack):
    """A server that can be stopped, and started again on its port."""

    def __init__(self, root="data", model=None, format=None, source=None):
        super().__init__()
        self._arguments, self.port = (root, model, format, source), 0
        self.start()

    def start(self):
        root, model, format, source = self._arguments
        workspace = Workspace(Path(root), format)
        self.session = Session(workspace, model, device="cpu")
        self.session.choose_source(source or ("model" if model else "none"))
        listener = self.enter_context(socket.create_server(("127.0.0.1", self.port)))
        self.port = listener.getsockname()[1]
        access = Access.fresh(workspace.journal.folder / f"key-{self.port}")
        self.link = f"http://127.0.0.1:{self.port}/?token={access.token}"
        config = uvicorn.Config(make_app(self.session, access), log_level="warning", ws="none")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        self.session.start()
        thread.start()
        self.callback(self.session.close)
        self.callback(thread.join)
        self.callback(setattr, server, "should_exit", True)


class User:
    """Mouse and keys, in the photo's pixels."""

    def __init__(self, page):
        self.page = page

    def open(self, app):
        self.page.goto(app.link)
        return self.wait()

    def until(self, condition, seconds=60):
        """Wait for a JavaScript expression. The page's policy forbids Playwright's own way."""
        self.page.evaluate(
            f"""async () => {{
              for (const end = Date.now() + {seconds * 1000}; !({condition}); ) {{
                if (Date.now() > end) throw new Error(document.body.innerText);
                await new Promise((go) => setTimeout(go, 5));
              }}
            }}"""
        )

    def wait(self):
        """Until every command is obeyed, and the server has every edit."""
        self.until("window.page?.photo && !page.isBusy && !page.outbox.letters.length")
        return self

    def delay_replies(self, most):
        """Hold each request and each reply for up to so many milliseconds."""
        self.page.add_init_script(
            f"""const plain = fetch; let seed = 1;
            const rest = () => new Promise((go) => setTimeout(go, (seed = seed * 48271 % 2147483647) % {most}));
            window.fetch = async (...asked) => {{ await rest(); const reply = await plain(...asked); await rest(); return reply; }};"""  # noqa: E501
        )

    def on_screen(self, x, y):
        view = "const {view} = page, at = view.canvas.getBoundingClientRect()"
        place = f"[at.left + view.left + {x} * view.zoom, at.top + view.top + {y} * view.zoom]"
        return self.page.evaluate(f"() => {{ {view}; return {place}; }}")

    def click(self, *points, **options):
        for point in points:
            self.page.mouse.click(*self.on_screen(*point), **options)

    def drag(self, start, end):
        self.page.mouse.move(*self.on_screen(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(*end), steps=2)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        return self

    def draw(self, x1, y1, x2, y2):
        self.press("w").drag((x1, y1), (x2, y2))

    def add_class(self, name):
        self.page.fill("#new-name", name)
        return self.press("Enter").wait()

    def answer(self, value):
        self.page.click(f"#question button[value='{value}']")

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, timeout=120_000)

    @property
    def shown(self):
        """The class and the box of each object."""
        boxes = "page.editor.objects.map(({name, box}) => [name, box.map(Math.round)])"
        return list(map(tuple, self.page.evaluate(boxes)))
