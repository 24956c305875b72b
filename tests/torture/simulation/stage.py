"""The stage of flow tests, with the actors that a seed's features add, and a quick way to see who can move."""

from types import SimpleNamespace
from unittest.mock import patch

from fuseway.engine.settings.workspace import Settings
from fuseway.metrics.timings import Timings
from fuseway.testing.stage import Stage, StagedActor

from .flows import cached_load

_timings, _settings = Timings(), {}


def _read_settings(written):
    if (text := repr(written)) not in _settings:
        _settings[text] = Settings.model_validate(written)
    return _settings[text]


def shared_set_up():
    """Patches by which hosts and workers share what is costly to make, and has no bearing on a history."""
    return [
        patch("fuseway.actors.state.context.Timings", lambda: _timings),
        patch("fuseway.actors.worker.service.Settings", SimpleNamespace(model_validate=_read_settings)),
        patch("fuseway.actors.state.catalog.load_flow", cached_load),
        patch("fuseway.actors.base.stop_flag.StopFlag.sync", lambda *_: None),
    ]


class SimulatedStage(Stage):
    def __init__(self, data, settings, clock, features):
        super().__init__(data, data, settings, clock)
        self._kinds = {kind for feature in features for kind in feature.actors}
        self._others = [player for feature in features for player in feature.players()]
        self.host.flags.offline = not any(feature.online for feature in features)
        self.host.faults.reserve = SimpleNamespace(adjust=lambda: None)  # it would hold real descriptors

    def _add(self, child):
        if child.kind in self._kinds:
            self._actors.append(StagedActor(child.kind(child.mailbox, self.host.fail, *child.arguments), self.clock))
        else:
            super()._add(child)

    def look(self, frozen):
        """Gives who can move now, and the seconds until the first of the others can. It is asked before every turn."""
        due, soonest, pool, wall = [], float("inf"), self.pool, self.clock.wall
        for player in self._actors:
            actor = player.actor
            if actor.mailbox.woken or not player._begun or (actor is pool and pool.wires.take_readable()):
                due.append(player)
            elif (deadline := actor.deadline) is not None:
                if deadline <= wall:
                    due.append(player)
                elif deadline - wall < soonest:
                    soonest = deadline - wall
        for player in pool.workers + self._others:
            if (patience := player.timeout_s()) is not None:
                if player in frozen:
                    patience = max(patience, frozen[player] - self.clock.elapsed)
                if patience <= 0:
                    due.append(player)
                elif patience < soonest:
                    soonest = patience
        return due, soonest
