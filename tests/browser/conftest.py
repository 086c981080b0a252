from importlib.metadata import version

import pytest
from packaging.version import Version

from tests.browser.driver import PROGRAMS, launched


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    if PROGRAMS[request.param] is None:
        pytest.skip(f"there is no {request.param} on the PATH")
    if request.param == "firefox" and Version(version("playwright")) >= Version("1.65"):
        pytest.skip(
            "this Playwright is newer than the `test` extra allows, and cannot drive a released Firefox"
        )
    with launched(request.param) as started:
        yield started
