import signal

import pytest

from tiler.dialects import text  # noqa: F401  (registers the ops)
from tiler.ir import REGISTRY


def pytest_configure():
    """A background job inherits an ignored SIGINT, and the tests that interrupt an endless run would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would skip for want of a tool")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def forget_declared_ops():
    """An op that one test declares must be unknown to the next."""
    known = dict(REGISTRY)
    yield
    REGISTRY.clear()
    REGISTRY.update(known)
