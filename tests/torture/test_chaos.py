from support.broker import Broker
from torture.chaos import Chaos


def test_a_few_kills_and_freezes_lose_nothing(daemon, partner, tmp_path):
    broker = Broker(tmp_path / "broker")
    try:
        chaos = Chaos(daemon, partner, broker.start(), seed=4)
        chaos.run(kills=4)
    finally:
        broker.stop()
    assert len(chaos.ledger.acknowledged) == 5 and chaos.kills.total() == 4
