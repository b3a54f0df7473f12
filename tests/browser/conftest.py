import pytest

from jupyter_lab import open_lab
from support import tool


@pytest.fixture(scope="package")
def running_lab(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("jupyter"), tool("chromium")) as lab:
        yield lab


@pytest.fixture
def lab(running_lab):
    running_lab.page.set_viewport_size({"width": 1280, "height": 1000})
    running_lab.script_errors.clear()
    yield running_lab
    assert running_lab.script_errors == []
