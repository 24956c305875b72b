from torture.chaos import Chaos


def test_a_few_kills_and_freezes_lose_nothing(daemon, partner):
    chaos = Chaos(daemon, partner, seed=4)
    chaos.run(faults=6)
    assert chaos.acknowledged and chaos.faults.total() == 6
