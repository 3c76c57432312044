import shutil
from contextlib import ExitStack

import pytest


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def new_user(browser):
    """Opens a tab. No tab may have a script's error, or ask another host."""
    from browsing import User

    context, faults = browser.new_context(), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda request: "127.0.0.1:" in request.url or faults.append(request.url))
    yield lambda: User(context.new_page())
    context.close()
    assert not faults


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def start():
    """Starts an app, which ends with the test."""
    from browsing import App

    with ExitStack() as apps:
        yield lambda *args, **options: apps.enter_context(App(*args, **options))
