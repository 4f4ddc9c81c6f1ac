"""What pyproject.toml asks for, and the behaviour that its version ceilings protect."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from twisted.internet.defer import succeed
from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport
from twisted.web.client import Agent

from at_mcp.protocol.records import count_graphemes
from at_mcp.xrpc.http import MAX_HEAD_BYTES, BoundedPool

ROOT = Path(__file__).parent.parent


def imported_modules():
    for path in (ROOT / "at_mcp").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_the_packages_that_are_imported_are_those_that_are_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = project["dependencies"] + project["optional-dependencies"]["video"]
    declared = {canonicalize_name(Requirement(each).name) for each in required}
    # Several distributions put files under these two names.
    providers = packages_distributions() | {"twisted": ["twisted"], "zope": ["zope-interface"]}
    packages = {module.partition(".")[0] for module in imported_modules()}

    imported = {
        canonicalize_name(distribution)
        for package in packages - sys.stdlib_module_names - {"at_mcp"}
        for distribution in providers[package]
    }

    # Twisted imports service-identity for us, to check a certificate's name.
    assert imported | {"service-identity"} == declared


# The counts are those of `Intl.Segmenter` at Unicode 17, which is what a PDS counts with.
@pytest.mark.parametrize(
    ("text", "count"),
    [
        pytest.param("e\u0301\r\n", 2, id="an accent and a line's end"),
        pytest.param("\U0001f468\u200d\U0001f469\u200d\U0001f467", 1, id="a family"),
        pytest.param("\U0001f1eb\U0001f1f7\U0001f1e9", 2, id="a flag and a half"),
        pytest.param("\u0915\u094d\u0937", 1, id="a Devanagari conjunct"),
        pytest.param("\u1780\u17d2\u1780", 1, id="a Khmer conjunct, joined since Unicode 17"),
        pytest.param("a\u1aea", 1, id="a combining mark of Unicode 17"),
        pytest.param("a\u05c8", 2, id="a combining mark that Unicode 17 lacks"),
        pytest.param("\u094d\u0915", 2, id="a virama that follows no consonant"),
        pytest.param("\U0001f7fe\u200d\U0001f7fe", 1, id="code points reserved for emoji"),
    ],
)
def test_regex_splits_graphemes_as_a_pds_does(text, count):
    assert count_graphemes(text) == count


class MemoryEndpoint:
    """Every URI leads to one connection, whose other end is the test."""

    def endpointForURI(self, uri):
        return self

    def connect(self, factory):
        self.protocol, self.transport = factory.buildProtocol(None), StringTransport()
        self.protocol.makeConnection(self.transport)
        return succeed(self.protocol)


def test_twisted_s_pool_makes_connections_that_hang_up_on_endless_headers():
    clock, endpoint = Clock(), MemoryEndpoint()
    Agent.usingEndpointFactory(clock, endpoint, BoundedPool(clock)).request(
        b"GET", b"http://a.test"
    )
    header = b"x-padding: " + b"a" * 1011 + b"\r\n"

    endpoint.protocol.dataReceived(b"HTTP/1.1 200 OK\r\n")
    endpoint.protocol.dataReceived(header * (MAX_HEAD_BYTES // len(header) - 1))
    assert not endpoint.transport.disconnecting

    endpoint.protocol.dataReceived(header)
    assert endpoint.transport.disconnecting
