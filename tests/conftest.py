import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data/` and `devices/captures/`."""
    if not os.environ.get("PLACECELL_DATA"):
        pytest.skip("needs the real data: set PLACECELL_DATA")
    return Path(os.environ["PLACECELL_DATA"]).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip fails: {report.longrepr}"
    return report
