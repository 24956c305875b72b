import pytest

from support.daemon import Daemon
from support.partner import Partner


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
