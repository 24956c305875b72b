"""Takes out of a view what its reader may not see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ...actors.host import Host
from ...engine.data.errors import Refusal, veiled
from ...engine.data.values import Json
from ...engine.settings.members import May, Member
from ...engine.steps.wait import Wait

View = dict[str, Json]
_DATA = ("input", "output", "trigger", "branch", "labels")
_OF_COMMAND = ("id", "number", "kind", "device", "flow", "run", "at", "expires_at", "status")
_EVENTS_WITHOUT_DATA = {"deployed", "paused", "resumed", "circuit_open", "circuit_closed", "messages_dropped"}


class Sight:
    def __init__(self, host: Host, member: Member) -> None:
        self._catalog, self.member = host.catalog, member

    def _sealed(self, flow: str) -> bool:
        return flow in self._catalog.known and self._catalog.known[flow].flow.sealed

    def of_data(self, flow: str) -> bool:
        return self.member.sees_data(sealed=self._sealed(flow))

    def of_definition(self, flow: str) -> bool:
        return self.member.may(May.MANAGE) or not self._sealed(flow)

    def of_files(self) -> bool:
        """A problem in a file may quote a sealed flow, or the settings."""
        return self.member.may(May.MANAGE)

    @contextmanager
    def admitting(self, flows: Iterable[str]) -> Iterator[None]:
        """A `key` that fails on an input is quoted in the refusal."""
        try:
            yield
        except Refusal as refusal:
            if refusal.status != 400 or all(map(self.of_definition, flows)):
                raise
            raise Refusal(400, refusal.code, "a sealed flow cannot take this input") from None

    @contextmanager
    def starting_again(self, flow: str) -> Iterator[None]:
        """A `key` that fails quotes the stored input."""
        try:
            yield
        except Refusal as refusal:
            if not refusal.facts.pop("quotes_input", False) or self.of_data(flow):
                raise
            raise Refusal(409, refusal.code, "it cannot be replayed; a manager who tries is told why") from None

    def run(self, view: View) -> View:
        """For a run or a dead letter."""
        if "children" in view:
            view = view | {"children": list(map(self.run, view["children"]))}
        if self.of_data(view["flow"]):
            return view
        view = _without_data(view) | {"hidden": True}
        if "steps" in view:
            view["steps"] = list(map(_without_data, view["steps"])) if self.of_definition(view["flow"]) else []
        if "approvals" in view:
            view["approvals"] = [one | {"step": None, "to": None} for one in view["approvals"]]
        if "history" in view:
            view["history"] = [_without_data(one) if "error" in one else one for one in view["history"]]
        for part in view.keys() & (
            "waiting_for",
            "queued_signals",
            "history",
        ):  # a name that is worked out comes from data
            written = self._written_signals(view["flow"])
            view[part] = [
                one if one.get("signal") in [None, *written] else one | {"signal": None} for one in view[part]
            ]
        return view

    def _written_signals(self, flow: str) -> list[Json]:
        steps = self._catalog.known[flow].flow.all_steps() if self.of_definition(flow) else ()
        return [
            name.source for step in steps if isinstance(step, Wait) and (name := step.wait.signal) and name.constant
        ]

    def flow(self, view: View) -> View:
        if not self.of_definition(view["name"]) and "source" in view:
            view = view | {"source": None}
        if not self.of_data(view["name"]):
            view = view | {"statuses": [status | {"status": None} for status in view["statuses"]]}
        return view

    def event(self, flow: str, view: View) -> View:
        if self.of_data(flow):
            return view
        plain = {name: view[name] for name in ("id", "at", "last_at", "count", "kind", "step") if name in view}
        return plain | {
            "message": view["message"] if view["kind"] in _EVENTS_WITHOUT_DATA else view["kind"].replace("_", " ")
        }

    def command(self, view: View) -> View:
        if self.of_data(view["flow"]):
            return view
        return {name: fact if name in _OF_COMMAND else None for name, fact in view.items()} | {"hidden": True}

    def reading(self, view: View) -> View:
        return view if self.of_data(view["flow"]) else view | {"values": None, "hidden": True}

    def audit(self, view: View) -> View:
        """A map's keys come from runs' data, and so do an approval's choices and addresses."""
        if view["action"] == "approval" and not self.of_data(view["flow"]):
            view = {name: fact for name, fact in view.items() if name not in ("step", "choice")}
            view["by"] = "(hidden)" if "@" in view["by"] else view["by"]
        return view if self.member.may(May.DEBUG) else {name: fact for name, fact in view.items() if name != "key"}

    def inbox(self, view: View) -> View:
        """Its reader's role may have changed since it was written."""
        hidden = view["kind"] == "failure" and not self.of_data(view["flow"])
        return view | {"text": f"{view['flow']} failed"} if hidden else view


def _without_data(view: View) -> View:
    return view | {name: None for name in _DATA if name in view} | {"error": view["error"] and veiled(view["error"])}
