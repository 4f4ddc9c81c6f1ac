import gc
import inspect
import json
import os
import signal
import socket
from functools import cache

import pytest
import pytest_twisted
from hypothesis import settings
from jsonschema import Draft202012Validator
from twisted.logger import formatEvent, globalLogPublisher

pytest.register_assert_rewrite("support")

from support.network import FakeNetwork, reference_network  # noqa: E402
from support.node_packages import run_script  # noqa: E402
from support.rig import Rig  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=100)
settings.register_profile("long", deadline=None, database=None, max_examples=20_000)
settings.load_profile("quick")

for _name in [name for name in os.environ if name.startswith(("AT_MCP_", "BLUESKY_"))]:
    del os.environ[_name]

# A background job has SIGINT ignored, and its children would inherit that. A handler they do not.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that is skipped")
    parser.addoption("--seeds", type=int, default=200, help="how many runs to simulate")
    parser.addoption("--first-seed", type=int, default=0, help="the seed of the first run")


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(name, obj):
    if name.startswith("test") and inspect.iscoroutinefunction(obj):
        pytest_twisted.ensureDeferred(obj)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "node" in item.fixturenames or item.get_closest_marker("reference"):
            item.add_marker("node")
        if "browser" in item.fixturenames:
            item.add_marker("browser")


def pytest_collection_finish():
    # What is loaded by now lasts the whole run, so collections need not walk it again.
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def loopback_only():
    """No name but loopback resolves in this process."""
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in ("localhost", "127.0.0.1", "::1", None):
            raise socket.gaierror(f"a test tried to reach {host}")
        return resolve(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        yield


@pytest.fixture(autouse=True)
def logged():
    """The test's log events. A logged exception fails the test, unless it removes that event."""
    events = []
    globalLogPublisher.addObserver(events.append)
    yield events
    globalLogPublisher.removeObserver(events.append)
    failures = [event for event in events if "log_failure" in event]
    assert not failures, "\n".join(
        formatEvent(event) + event["log_failure"].getTraceback() for event in failures
    )


_check_schema = Draft202012Validator.check_schema


@cache
def _check_once(text):
    _check_schema(json.loads(text))


@pytest.fixture(autouse=True)
def schemas_checked_once(monkeypatch):
    """Each new client checks the output schemas themselves, which takes longer than its calls."""
    monkeypatch.setattr(
        Draft202012Validator, "check_schema", lambda schema: _check_once(json.dumps(schema))
    )


@pytest.fixture(scope="session")
def node():
    """Runs a script beside Bluesky's packages. A test that uses it, however, is marked `node`."""
    return run_script


@pytest.fixture(scope="session")
def reference(node):
    with reference_network() as running:
        yield running


@pytest.fixture(scope="session")
def network(reference):
    return reference


@pytest.fixture
def fake():
    network = FakeNetwork()
    yield network
    network.pds.close()


@pytest_twisted.async_yield_fixture()
async def rig(network, tmp_path):
    rig = Rig(network, tmp_path)
    yield rig
    await rig.close()


@pytest_twisted.async_fixture()
async def agent(rig):
    """An MCP client with full scope on a new account, which is `agent.person`."""
    return await rig.agent()


@pytest.fixture
def bob(network):
    return network.person()


@pytest.fixture
def carol(network):
    return network.person()


@pytest.fixture(scope="session")
def bystander(reference):
    """An account that no test changes, so that one will do for all."""
    return reference.person()


@pytest_twisted.async_fixture()
async def reader(rig, bystander):
    """As `agent`, for a test whose answers all come from the proxy."""
    rig.add(person=bystander)
    await rig.start()
    return await rig.client()
