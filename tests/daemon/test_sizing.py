"""When the pool starts and ends workers, for loads and machines that a test cannot have."""

from types import SimpleNamespace

import pytest

from fuseway.actors.pool import sizing
from fuseway.actors.pool.process import WorkerProcess


class Unlaunched(WorkerProcess):
    def __init__(self, role="shared", runs=0, **state):
        super().__init__(None, role)
        vars(self).update({"ready": True, "heard_at": 100, "leases": {(str(run), 1) for run in range(runs)}} | state)

    def _launch(self, workspace):
        pass


@pytest.mark.parametrize(
    ("state", "useful", "most", "wanted"),
    [
        ({"runs": 9, "saturated": True}, 2, 2, 1),
        ({"runs": 9}, 2, 2, 0),
        ({"runs": 1, "saturated": True}, 2, 2, 0),
        ({"runs": 9, "saturated": True}, 1, 2, 0),
        ({"runs": 9, "saturated": True}, 2, 1, 0),
        ({"runs": 1, "busy_until": 101}, 1, 2, 1),
        ({"runs": 1, "heard_at": 90}, 1, 1, 1),
    ],
    ids=["saturated", "with time to spare", "one run", "no core", "at the most", "computing", "silent"],
)
def test_another_worker_starts_only_if_it_would_help(state, useful, most, wanted):
    workers = [Unlaunched(**state), Unlaunched("functions")]
    assert sizing.Sizing(workers, 1, most).shared_wanted(100, useful, has_work=True) == ["shared"] * wanted


def test_only_the_fewest_shared_workers_may_rest_for_ever():
    workers = [
        Unlaunched("solo"),
        Unlaunched(),
        Unlaunched(),
        Unlaunched(runs=1),
        Unlaunched("functions", outdated=True),
    ]
    expiries = sizing.Sizing(workers, 1, 4).expiries(lease_s=30)
    assert [expiries.get(worker) for worker in workers] == [160, None, 160, 130, 100]


def test_a_busy_host_keeps_a_core_until_it_has_been_calm_for_a_second(monkeypatch):
    used_s = [0]
    monkeypatch.setattr(sizing, "os", SimpleNamespace(cpu_count=lambda: 4))
    monkeypatch.setattr(sizing, "time", SimpleNamespace(process_time=lambda: used_s[0]))
    cores, given = sizing.Cores(), []
    for look, share in enumerate([0, 0, 0, 0.9, 0.1, 0.1]):
        used_s[0] += share / 2
        given.append(cores.for_workers(100 + look / 2))
    assert given == [3, 3, 4, 3, 3, 4]
