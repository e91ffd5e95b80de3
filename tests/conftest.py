import os

import pytest
from hypothesis import settings

from tests.support.broker import Broker, Cluster
from tests.support.daemon import Daemon
from tests.support.databases import Database, Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("fuzz", deadline=None, database=None, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

# The tests start hundreds of processes. None should compile its modules, or start BLAS threads.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SLOW_FOLDERS = {"spark", "state", "sources", "generate", "commands"}


def pytest_collection_modifyitems(items):
    """Slow folders go first, so that parallel workers finish together."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.fixture(scope="session")
def own_broker(tmp_path_factory):
    """A broker that tests may restart, and log in to."""
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    try:
        yield broker.start()
    finally:
        broker.stop()


@pytest.fixture(scope="session")
def kafka(request):
    """Real Apache Kafka: the one at PRMONITOR_TEST_KAFKA if that is set, else our own."""
    address = os.environ.get("PRMONITOR_TEST_KAFKA")
    return Cluster(address) if address else request.getfixturevalue("own_broker")


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def sqlite(tmp_path):
    return Database(f"sqlite:///{tmp_path}/source.db")


@pytest.fixture(params=["confluent", "kafka-python"])
def client(request):
    return request.param


@pytest.fixture
def daemon(tmp_path):
    """Makes daemons, not yet started, and kills them after the test."""
    made = []

    def make(config=None, **options):
        made.append(Daemon(tmp_path / f"daemon{len(made)}", config, **options))
        return made[-1]

    yield make
    for each in made:
        each.kill()
