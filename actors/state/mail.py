"""The actors' addresses."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from ..base.actor import Mailbox
from .messages import FlowMessage, Job, PoolMessage


class Mail:
    def __init__(self, start_flow_actor: Callable[[str, Mailbox[FlowMessage]], None]) -> None:
        self.writer: Mailbox[Job] = Mailbox("writer")
        self.unwritten: deque[Job] = deque()
        """The writer's own backlog, kept here so that it outlives a restart of the writer."""
        self.timers: Mailbox[Any] = Mailbox("timers")
        self.pool: Mailbox[PoolMessage] = Mailbox("pool")
        self.mqtt: Mailbox[Any] = Mailbox("mqtt")
        self.notifier: Mailbox[Any] = Mailbox("notifier")
        self.connections: Mailbox[Any] = Mailbox("connections")
        self.retention: Mailbox[Any] = Mailbox("retention")
        self.flows: dict[str, Mailbox[FlowMessage]] = {}
        """A flow gets its mailbox, and its actor's thread, when there is first something for it."""
        self.rest_are_blank = False
        """Every flow that had work in the store at the start has its mailbox."""
        self.blank: set[str] = set()
        """Flows whose actor is yet to begin, and will find the news of every unfinished run in its mailbox."""
        self.start_flow_actor = start_flow_actor
        self._adding_flow = threading.Lock()

    def flow(self, flow: str) -> Mailbox[FlowMessage]:
        mailbox = self.flows.get(flow)
        if mailbox is None:
            with self._adding_flow:
                if (mailbox := self.flows.get(flow)) is None:
                    if self.rest_are_blank:
                        self.blank.add(flow)
                    mailbox = self.flows[flow] = Mailbox(f"flow {flow}")
                    self.start_flow_actor(flow, mailbox)
        return mailbox

    def tell_flow(self, flow: str, message: FlowMessage) -> None:
        self.flow(flow).post(message)

    def wake_all(self) -> None:
        """The stop, or the cluster's hold, has begun or ended."""
        for mailbox in (self.timers, self.mqtt, self.notifier, *list(self.flows.values())):
            mailbox.wake()
