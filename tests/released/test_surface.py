"""All that was released is still there. Adding to it needs no change here."""

import pytest

from released import snapshot, surface
from released.first_day import FirstDay
from released.installation import Installation


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return surface.of_tools(tmp_path_factory.mktemp("tools"))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("day")) as installation:
        return surface.of_running(FirstDay(installation))


@pytest.fixture(scope="module")
def declarations():
    return surface.of_declarations()


def check(name, current):
    breaches = snapshot.breaches(snapshot.load(name), current[name])
    assert not breaches, "\n".join(breaches)


@pytest.mark.parametrize("name", ["tools", "tool_sets", "arguments", "results"])
def test_what_a_host_is_shown(tools, name):
    check(name, tools)


@pytest.mark.parametrize("name", ["output", "webhook", "routes", "metrics", "settings"])
def test_what_a_running_installation_says(running, name):
    check(name, running)


@pytest.mark.parametrize("name", ["commands", "error_codes", "embedding"])
def test_what_is_declared(declarations, name):
    check(name, declarations)


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("a: string", "a: string\nb: string", False),
        ("a: string\nb: string", "a: string", True),
        ("a: string", "a: integer", True),
        ("a: string", "a: string integer", True),
        ("a: string null absent", "a: string", False),
        ("a: string", "a: string null", True),
        ("a: string null", "a: null", True),
        ("a: null", "a: string", False),
        ("a: null", "a: string absent", True),
        ("a: integer required", "a: integer default=1", False),
        ("a: integer default=1", "a: integer default=2", True),
        ("a: retry=no", "a: retry=now", True),
        ("a: integer maximum=5 minimum=1", "a: integer maximum=6", False),
        ("a: integer maximum=5", "a: integer maximum=4", True),
        ("a: integer minimum=1", "a: integer minimum=2", True),
        ("a: integer", "a: integer maximum=4", True),
        ("a\n  b: required", "a\n  b\n  c\n    d: required", False),
        ("a\n  b", "a\n  b\n  c: required", True),
        ("a\n  x\n  y\nb: = a", "a\n  x\n  y\nb\n  x", True),
    ],
)
def test_what_counts_as_a_breach(old, new, breaks):
    assert bool(snapshot.breaches(snapshot.parse(old), snapshot.parse(new))) == breaks


def test_a_snapshot_is_saved_whole(tools):
    for each in tools.values():
        assert snapshot.parse(snapshot.outline(each)) == each
