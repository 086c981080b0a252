"""A real browser, and a JupyterLab of its own on this machine's loopback, for the benchmarks and the tests."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import sync_playwright

PROGRAMS = {
    "chromium": shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome"),
    "firefox": shutil.which("firefox") or shutil.which("firefox-esr"),
}
PHONE, DESK = {"width": 375, "height": 700}, {"width": 1280, "height": 1000}
_PATIENCE = 90  # seconds


@contextmanager
def launched(name):
    """The machine's own copy of a browser. The channel has Playwright drive a Firefox that it has not patched."""
    with sync_playwright() as playwright:
        channel = "moz-firefox" if name == "firefox" else None
        yield getattr(playwright, name).launch(executable_path=PROGRAMS[name], channel=channel)


@contextmanager
def jupyterlab(folder):
    """Serve `folder` with fresh settings. Yield a function from a notebook's name to its address."""
    with tempfile.TemporaryDirectory() as home:
        token = secrets.token_hex()
        places = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
        inherited = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
        options = [
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
            *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        with subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            cwd=folder,
            env=inherited | dict.fromkeys(places, home) | {"JUPYTER_TOKEN": token},
            stderr=subprocess.DEVNULL,
        ) as server:
            try:
                url = _address(Path(home))
                yield lambda name: f"{url}lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={token}"
            finally:
                server.terminate()


def _address(home):
    for _ in range(10 * _PATIENCE):
        with suppress(StopIteration, json.JSONDecodeError):
            return json.loads(next(home.glob("jpserver-*.json")).read_text())["url"]
        time.sleep(0.1)
    raise TimeoutError("JupyterLab did not start.")


def opened(browser, address):
    """A page 1280 pixels wide, once its notebook's kernel is ready."""
    page = browser.new_page(viewport=DESK)
    page.set_default_timeout(1000 * _PATIENCE)
    page.goto(address)
    wait_for_the_kernel(page)
    return page


def wait_for_the_kernel(page):
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )


def command(page, name):
    page.evaluate("name => jupyterapp.commands.execute(name).then(() => null)", name)
