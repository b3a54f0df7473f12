"""A real JupyterLab on localhost, and a Chromium page that drives it."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[1]
PATIENCE = 180_000  # milliseconds; a busy machine is slow to start a kernel

SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none", "kernelShutdown": True},
    "docmanager-extension/plugin": {"autosave": False},
}


@contextlib.contextmanager
def open_lab(home, chromium):
    """Keeps all of Jupyter's files under `home`."""
    for plugin, values in SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    folder = home / "notebooks"
    folder.mkdir()
    places = [
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
        "IPYTHONDIR",
    ]
    environment = os.environ | {name: str(home / name.lower()) for name in places}
    environment |= {
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTER_TOKEN": secrets.token_hex(16),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "widgets")]),
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            page = browser.new_page(viewport={"width": 1280, "height": 1000})
            page.set_default_timeout(PATIENCE)
            expect.set_options(timeout=PATIENCE / 3)
            yield Lab(page, folder, f"{_address(server, home)}lab?token={environment['JUPYTER_TOKEN']}")
    finally:
        server.terminate()
        server.wait()


def _address(server, home):
    deadline = time.monotonic() + PATIENCE / 1000
    while server.poll() is None and time.monotonic() < deadline:
        for path in home.glob("jupyter_runtime_dir/jpserver-*.json"):
            with contextlib.suppress(json.JSONDecodeError):
                return json.loads(path.read_text())["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


class Lab:
    def __init__(self, page, folder, url):
        self.page, self.folder, self.script_errors = page, folder, []
        page.goto(url)
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        page.on("pageerror", lambda error: "blob:" in (error.stack or "") and self.script_errors.append(error.stack))

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})", [name, arguments]
        )

    def open(self, name):
        self.page.evaluate("() => [...jupyterapp.shell.widgets('main')].forEach((widget) => widget.dispose())")
        self.command("docmanager:open", path=name)
        self.page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")

    def run(self, notebook):
        """Open and run a notebook, given as a path or as the sources of its cells."""
        if isinstance(notebook, Path):
            document = nbformat.read(notebook, 4)
        else:
            document = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, notebook)))
            document.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        self.name = f"notebook{len(list(self.folder.glob('*.ipynb')))}.ipynb"
        nbformat.write(document, self.folder / self.name)
        self.open(self.name)
        self.run_all()

    def run_all(self):
        self.command("notebook:run-all-cells")
        assert self.page.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_inner_texts() == []
        assert self.page.locator("[data-mime-type='application/vnd.jupyter.error']").all_inner_texts() == []

    def python(self, code):
        """What the code prints, in the notebook's kernel."""
        return self.page.evaluate(
            """async (code) => {
                let text = "";
                const future = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({ code });
                future.onIOPub = ({ content }) => (text += content.text ?? content.traceback?.join("\\n") ?? "");
                await future.done;
                return text.trim();
            }""",
            code,
        )

    def set_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")
