import pytest

from tests.decode.embedded import embedded_cluster
from tests.decode.fake_registry import FakeRegistry


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        yield server


@pytest.fixture
def cluster():
    with embedded_cluster() as running:
        yield running
