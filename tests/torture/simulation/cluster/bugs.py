"""Bugs to plant in the cluster, which show that its simulation can fail."""

from unittest.mock import AsyncMock, patch

from fuseway.actors.cluster.log_stream import LogStream
from fuseway.actors.state.flow_log import FlowLog
from fuseway.actors.worker.service import Service


def _no_fence():
    async def append(logs, flow, _after, data):
        return (await logs._jetstream.js.publish(logs._subject(flow), data)).seq

    return patch.object(LogStream, "append", append)


def _not_waiting_for_the_log(*, for_workers):
    gated = FlowLog.gated

    def hasty(log, answer, *, patient=False):
        return answer if patient == for_workers else gated(log, answer, patient=patient)

    return patch.object(FlowLog, "gated", hasty)


BUGS = {
    "no-fence": _no_fence,
    "2xx-before-log": lambda: _not_waiting_for_the_log(for_workers=False),
    "call-before-log": lambda: _not_waiting_for_the_log(for_workers=True),
    "no-lease-check": lambda: patch.object(Service, "on_permit", lambda *_: None),
    "log-not-trimmed": lambda: patch.object(LogStream, "trim", AsyncMock()),
}
