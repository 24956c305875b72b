"""Pykka actors that work in batches, can wake at a deadline, and report their own crash."""

import logging
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

import pykka

from .tuning import PreemptsUnlessBusy

M = TypeVar("M")
log = logging.getLogger("fuseway")

_LONGEST_SLEEP_S = 5  # deadlines are wall-clock times, and that clock can be set


class Mailbox(Generic[M]):
    """An actor's address. It outlives the actor, so what is posted during a restart is not lost."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.actor: pykka.ActorRef[Any] | None = None
        self._messages: deque[M] = deque()
        self.resident: Actor[M] | None = None
        """The actor itself, if it has a thread."""
        self.woken = False
        self._revive: Callable[[], None] | None = None
        self._reviving = threading.Lock()

    def fall_dormant(self, revive: Callable[[], None]) -> bool:
        """Lets the actor go, unless something has just come for it. The next wake calls `revive`."""
        with self._reviving:
            self._revive = revive  # before the look, so that a poster sees this or is seen
            if self.woken or self._messages:
                self._revive = None
                return False
            self.actor = None
            return True

    def post(self, message: M) -> None:
        self._messages.append(message)
        if not self.woken:
            self.wake()

    def post_all(self, messages: list[M]) -> None:
        """They are taken together, or in order."""
        self._messages.extend(messages)
        if messages and not self.woken:
            self.wake()

    def deliver(self, message: M) -> None:
        """For a quiet host. An idle actor handles it on this thread, since waking its own takes longer than that."""
        self._messages.append(message)
        if not (self.woken or (self.resident and self.resident.handle_here())):
            self.wake()

    def leave(self, messages: list[M]) -> None:
        """Wakes nobody, so `attend` must follow."""
        self._messages.extend(messages)

    def attend(self) -> None:
        """The actor handles what waits on this thread, unless it is at work on another."""
        if self._messages and not (self.resident and self.resident.handle_here()):
            self.wake()

    def wake(self) -> None:
        self.woken = True
        if self._revive:
            with self._reviving:
                revive, self._revive = self._revive, None
            if revive is not None:
                revive()
        if actor := self.actor:
            with suppress(pykka.ActorDeadError):  # its successor is woken when it starts
                actor.tell(None)

    def take(self) -> list[M]:
        self.woken = False
        return [self._messages.popleft() for _ in range(len(self._messages))]


class Inbox:
    """Pykka's inbox, which here carries only wakes. It wakes by itself at the actor's deadline."""

    def __init__(self, actor: "Actor[Any]") -> None:
        self._actor, self.wakes_at = actor, math.inf
        self._wakeups: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def put(self, envelope: Any, /) -> None:
        self._wakeups.put(envelope)

    def empty(self) -> bool:
        return self._wakeups.empty()

    def timeout_s(self) -> float | None:
        deadline = self._actor.deadline
        return None if deadline is None else min(max(deadline - time.time(), 0), _LONGEST_SLEEP_S)

    def begin_sleep(self) -> float | None:
        self.wakes_at = math.inf  # before the deadline is read, so that whoever sets another sees one or the other
        if (timeout_s := self.timeout_s()) is not None:
            self.wakes_at = time.time() + timeout_s
        return timeout_s

    def get(self) -> Any:
        try:
            return self._wakeups.get(timeout=self.begin_sleep())
        except queue.Empty:
            self._actor.actor_ref.tell(None)
            return self._wakeups.get()


class Actor(pykka.ThreadingActor, Generic[M]):
    use_daemon_thread = True
    preemption: PreemptsUnlessBusy | None = None

    def __init__(self, mailbox: Mailbox[M], on_crash: Callable[[BaseException], None]) -> None:
        super().__init__()
        self.mailbox = mailbox
        self.deadline: float | None = None
        """If set, `handle` is called by this time, if need be with no messages."""
        self._on_crash = on_crash
        self._begun = self._over = False
        self._turn = threading.Lock()

    def begin(self) -> None:
        """Rebuilds the actor's state from the store."""

    def handle(self, messages: list[M]) -> None:
        raise NotImplementedError

    def abandon(self, messages: list[M]) -> None:
        """Cleans up after a crash that happened with these messages in hand."""

    def end(self) -> None:
        """Lets go of what it holds."""

    def retire(self) -> None:
        self._over, self.deadline = True, None
        self.stop()

    def _create_actor_inbox(self) -> Any:  # type: ignore[override]
        return Inbox(self)

    def on_start(self) -> None:
        self.mailbox.resident = self

    def on_stop(self) -> None:
        with self._turn:
            self._over = True
            self.end()

    def handle_here(self) -> bool:
        """Whether it could, and its own thread may sleep on."""
        if not (self._begun and self._turn.acquire(blocking=False)):
            return False
        try:
            self._handle_waiting()
        finally:
            self._turn.release()
        inbox: Any = self.actor_inbox
        return not self._over and (self.deadline is None or self.deadline >= inbox.wakes_at)

    def on_receive(self, message: Any) -> None:
        if self.preemption:
            self.preemption.look()
        with self._turn:
            self._handle_waiting()

    def _handle_waiting(self) -> None:
        if self._over:
            return
        messages: list[M] = []
        try:
            if not self._begun:
                self._begun = True
                threading.current_thread().name = self.mailbox.name
                self.begin()
            messages = self.mailbox.take()
            self.handle(messages)
        except BaseException as error:  # left to pykka, SystemExit would stop every actor
            self._over, self.deadline = True, None
            log.exception("the actor %s crashed", self.mailbox.name)
            try:
                self.abandon(messages)
            finally:
                self.stop()
                self._on_crash(error)
