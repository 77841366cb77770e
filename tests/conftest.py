import os
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """The tests run side by side, so each keeps to one core."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of reference data, which belongs to other people and is not in the repository."""
    folder = os.environ.get("FEWDIM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the reference data: set FEWDIM_DATA to its folder")
    return Path(folder).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, only a test that needs a GPU may skip."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """Nor may a whole module, as `importorskip` at its top would have it."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
