"""A few seeds of the simulated cluster, bugs that it must find, and histories in which it has found one."""

import pytest

from fuseway.actors.transitions.deploy import deploy
from torture.simulation.books import Violation
from torture.simulation.cluster.bugs import BUGS
from torture.simulation.cluster.flows import deployment
from torture.simulation.cluster.run import ClusterSimulation


@pytest.mark.parametrize(
    "troubles", [("disk lost",), ("stale disk", "bad cable"), ("host frozen", "clock set"), ("cut off", "handover")]
)
def test_the_books_balance_whatever_happens(troubles):
    happened = ClusterSimulation(1).run(troubles).happened
    assert happened["acknowledged"]
    assert happened.keys() & set(troubles)


@pytest.mark.parametrize(
    ("bug", "aim", "finding"),
    [
        ("no-fence", [["cut off"]], "old home made a call|repeated|is lost|counter"),
        ("2xx-before-log", [["disk lost"]], "no log has had it"),
        ("call-before-log", [["cut off"]], "journaled call was repeated|counter|order was broken|turn came twice"),
        ("no-lease-check", [["host frozen"], ["before a worker hears"]], "old home made a call"),
        ("log-not-trimmed", [["clock set"]], "without bound"),
    ],
)
def test_a_planted_bug_is_found(bug, aim, finding):
    with BUGS[bug](), pytest.raises(Violation, match=finding):
        for seed in range(30):
            ClusterSimulation(seed).run(*aim)


class DeployedApart(ClusterSimulation):
    """The home and the others each make a version 2. Then the home is lost, during a call of a run on its version."""

    def __init__(self, others_ahead_s):
        super().__init__(0)
        self._others_ahead_s = others_ahead_s

    def _storm(self, _only):
        home = self.books.homes["ordered"]
        for machine in self.machines:
            if machine is not home:
                machine.cable.cut()
                machine.clock.skew_s = home.clock.skew_s + self._others_ahead_s
        for machine in self.machines:
            with self.on(machine):
                machine.host.commit_now(deploy, deployment(machine.name, 1 if machine is home else 2))

        def is_in_a_call():
            return any(self.books.is_under_way("ordered", message) for message in range(1, 11))

        for _ in range(10):  # one may go to a host that is cut off, or end between two looks
            if not is_in_a_call():
                self._begin(self._people.send("ordered"))
                self._pass(0.5, is_in_a_call)
        assert is_in_a_call()
        self._lose_disk(home, 30)
        for machine in self.machines:
            machine.cable.mend()

    def _audit(self):
        super()._audit()
        self.latest = self.books.homes["ordered"].host.catalog.get("ordered").record.version


@pytest.mark.parametrize(("others_ahead_s", "latest"), [(-60, 3), (60, 4)], ids=["its deploy stands", "theirs stands"])
def test_a_run_goes_on_with_its_text_and_keys_on_a_host_that_numbers_versions_differently(others_ahead_s, latest):
    assert DeployedApart(others_ahead_s).run().latest == latest
