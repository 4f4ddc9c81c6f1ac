import pytest

from support.clockwork import Clockwork


@pytest.fixture(scope="module")
def bob(network):
    """These tests look only at what he does to others, so one account serves them all."""
    return network.person()


@pytest.fixture
def build(tmp_path):
    built = []
    yield lambda **options: built.append(Clockwork(tmp_path, **options)) or built[-1]
    for each in built:
        each.stop()


@pytest.fixture
def world(build):
    return build()
