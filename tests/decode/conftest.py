import pytest

from tests.decode.fake_registry import FakeRegistry


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        yield server
