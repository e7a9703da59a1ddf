import os
import random
import zlib
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.files import reseed
from tests.support.processes import Production, Up
from tests.support.programs import Servers
from tests.support.site import Site

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A developer's own settings must never point a test at real data.
for _name in [name for name in os.environ if name.startswith("RADLOOP_") and name != "RADLOOP_SAMPLE_DATA"]:
    del os.environ[_name]


# These take minutes, and the fault test already drives production, so there they wait for `make test-slow`.
_ONE_DEPLOYMENT_IS_ENOUGH = (
    "tests/system/test_services.py",
    "test_a_new_encoder_takes_over",
    "test_a_round_trains_on",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "production" in item.name and any(name in item.nodeid for name in _ONE_DEPLOYMENT_IS_ENOUGH):
            item.add_marker(pytest.mark.slow)
        on_production = hasattr(item, "callspec") and item.callspec.params.get("deployment") == "production"
        if on_production or item.path.parent.name in ("system", "browser") or "servers" in item.fixturenames:
            item.add_marker(pytest.mark.services)
    items.sort(key=lambda item: "test_faults.py" not in item.nodeid)  # the longest must not start last


def pytest_runtest_setup(item):
    """A server in this process then splits patients and draws images the same way in every run."""
    seed = zlib.crc32(item.name.encode())
    random.seed(seed)
    reseed(seed)


@pytest.fixture(scope="session")
def servers():
    with ExitStack() as stack:
        yield Servers(stack)


@pytest.fixture(scope="session", params=["embedded", "production"])
def deployment(request):
    return request.param


@pytest.fixture(scope="session")
def new_settings(deployment, request, tmp_path_factory):
    """Makes settings for empty storage."""
    stores = request.getfixturevalue("servers").settings if deployment == "production" else dict
    return lambda: stores() | {"data_dir": tmp_path_factory.mktemp("data")}


@pytest.fixture(scope="session")
def site(new_settings):
    """Shared by tests, which keep to projects and users of their own. Once for each deployment."""
    with closing(Site(**new_settings())) as site:
        yield site


@pytest.fixture
def own_site(new_settings):
    """For tests that look at everything that is stored."""
    with closing(Site(**new_settings())) as site:
        yield site


@pytest.fixture(scope="session")
def embedded_site(tmp_path_factory):
    """For tests whose subject does not depend on the deployment."""
    with closing(Site(data_dir=tmp_path_factory.mktemp("data"))) as site:
        yield site


@pytest.fixture(scope="session")
def launch(deployment, request, tmp_path_factory):
    """Starts every service as a process, until the stack closes."""

    def launch(stack, **settings):
        folder = tmp_path_factory.mktemp("services")
        if deployment == "embedded":
            return Up(stack, folder, **settings)
        return Production(stack, folder, request.getfixturevalue("servers").settings(), **settings)

    return launch
