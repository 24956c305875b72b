from contextlib import closing

import pytest

from support.daemon import Daemon
from support.fleet import Fleet
from support.nats_servers import NatsServers
from support.partner import Partner

Daemon.forks = True


@pytest.fixture
def partner():
    partner = Partner()
    yield partner
    partner.close()


@pytest.fixture
def daemon(tmp_path, partner):
    """Not yet started: `daemon.start(orders="steps: …")`."""
    daemon = Daemon(tmp_path, partner.url)
    yield daemon
    daemon.close()
    print(daemon.log)


@pytest.fixture
def fleet(tmp_path, partner):
    """One NATS server, and no hosts yet: `fleet.add("a", orders="steps: …")`."""
    yield from _fleet(tmp_path, partner, nodes=1)


@pytest.fixture
def big_fleet(tmp_path, partner):
    """As `fleet`, with three NATS servers."""
    yield from _fleet(tmp_path, partner, nodes=3)


def _fleet(root, partner, nodes):
    with closing(NatsServers(root / "nats", nodes)) as nats, closing(Fleet(root, partner.url, nats)) as fleet:
        yield fleet
