import contextlib

import pytest
from support.postgres import Postgres


@pytest.fixture(scope="package")
def server():
    # The tests end processes and never cut the power, and recovery would sync every file.
    with contextlib.closing(Postgres("--fsync=off")) as postgres:
        yield postgres


@pytest.fixture
def postgres(server):
    yield server
    if server.process.poll() is not None:
        server.start()


@pytest.fixture
def make_fleet(postgres, make_gate):
    """Gates with one configuration and an empty database."""

    def make(config, count=2):
        shared = config | {"store": postgres.emptied(), "threads": 1}
        return [make_gate(shared) for _ in range(count)]

    return make
