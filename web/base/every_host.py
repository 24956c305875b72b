"""Asks each host of a cluster the same question, as the same member. A single host only calls the function."""

import asyncio
import inspect
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ...actors.base.actor import log
from ...actors.host import Host
from ...engine.data.errors import Refusal, suggest
from ...engine.data.values import Json
from ...engine.settings.members import Member
from .privacy import Sight
from .replies import Reply

Question = Callable[..., Any]
"""Takes the host, the asker's sight and plain values, and gives plain values: this host's part of the answer."""
Q = TypeVar("Q", bound=Question)
Parts = dict[str, Any]
"""By host, this one first."""

QUICK_S, PATIENT_S = 4, 110
"""How long to wait for a host that keeps beating. One that falls silent is given up at once."""
_STALE_CHANGE_S = 30
_QUESTIONS: dict[str, Question] = {}


def question(function: Q) -> Q:
    """Other hosts ask for it by its name, so the name and the parameters are kept from release to release."""
    assert function.__name__ not in _QUESTIONS
    _QUESTIONS[function.__name__] = function
    return function


async def answer(host: Host, name: str, member: dict[str, Any], changes_at: float | None, arguments: list[Any]) -> Any:
    """Gives another host the result and None, or None and a refusal."""
    try:
        if not (function := _QUESTIONS.get(name)):
            raise Refusal(501, "other_release", "it runs a release that cannot answer this")
        if changes_at and time.time() - changes_at > _STALE_CHANGE_S:  # it may have been frozen meanwhile
            raise Refusal(409, "too_late", f"by its clock, this was asked over {_STALE_CHANGE_S} s ago")
        given = (host, Sight(host, Member.model_construct(**member)), *arguments)
        waits = inspect.iscoroutinefunction(function)
        return await (function(*given) if waits else asyncio.to_thread(function, *given)), None
    except Refusal as refusal:
        return None, refusal.message
    except Exception:
        log.exception("another host's question could not be answered")
        return None, "it failed on this request; its log says why"


class EveryHost:
    """Lasts for one request, and remembers the hosts that gave no part."""

    def __init__(self, host: Host, sight: Sight, only: str | None = None) -> None:
        self.host, self.sight, self.own = host, sight, host.cluster.name
        self.clustered, self._names = bool(self.own), [self.own, *host.cluster.other_hosts()]
        self.silent: set[str] = set()
        self.refused: dict[str, str] = {}
        if only:
            if only.lower() not in self._names:
                raise Refusal(400, "bad_request", f"host: there is no host '{only[:70]}'{suggest(only, self._names)}")
            self._names = [only.lower()]

    def ask(self, function: Question, *arguments: Any, timeout_s: float = QUICK_S) -> Parts:
        """For a route that runs in a thread."""
        asking = self._ask_others(function, arguments, timeout_s)
        ours = {self.own: function(self.host, self.sight, *arguments)} if self.own in self._names else {}
        return ours | (self._heard(asking.result()) if asking else {})

    async def gather(self, function: Question, *arguments: Any, timeout_s: float = QUICK_S) -> Parts:
        """For a route that runs on the event loop."""
        asking, ours = self._ask_others(function, arguments, timeout_s), {}
        if self.own in self._names:
            result = function(self.host, self.sight, *arguments)
            ours[self.own] = await result if inspect.isawaitable(result) else result
        return ours | (self._heard(await asyncio.wrap_future(asking)) if asking else {})

    async def change(self, function: Question, *arguments: Any) -> Parts:
        """One host's refusal does not take back what the others did, so it is raised only if none did its part."""
        asking, parts, refusal = self._ask_others(function, arguments, PATIENT_S, time.time()), {}, None
        try:
            parts[self.own] = await function(self.host, self.sight, *arguments)
        except Refusal as ours:
            refusal, self.refused[self.own] = ours, ours.message
        parts |= self._heard(await asyncio.wrap_future(asking)) if asking else {}
        if refusal and not parts:
            raise refusal
        return parts

    def _others(self) -> list[str]:
        return [name for name in self._names if name != self.own and name not in self.silent]

    def _ask_others(
        self, function: Question, arguments: tuple[Any, ...], timeout_s: float, changes_at: float | None = None
    ) -> Future[Parts] | None:
        if not (others := self._others()):
            return None
        asked = (function.__name__, dict(self.sight.member), changes_at, arguments)
        return self.host.cluster.ask_each(others, "part", *asked, timeout_s=timeout_s)

    def _heard(self, answers: Parts) -> Parts:
        self.silent.update(set(self._others()) - answers.keys())
        self.refused |= {name: why for name, (_, why) in answers.items() if why}
        return {name: result for name, (result, why) in answers.items() if not why}

    def missing(self) -> dict[str, Json]:
        unreachable: dict[str, Json] = {"unreachable": sorted(self.silent)} if self.silent else {}
        return unreachable | ({"refused": self.refused} if self.refused else {})

    def reply(self, content: dict[str, Json], headers: dict[str, str] | None = None) -> Reply:
        return Reply(content | self.missing(), headers=headers)
