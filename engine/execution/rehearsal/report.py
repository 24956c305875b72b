"""Counts the verdicts of a rehearsal, and groups what it found."""

from collections.abc import Collection

from ...data.values import Json
from ...flows.flow import Flow
from .differences import Finding

_MOST_OF_A_RUN, _MOST_GROUPS = 20, 200


class Report:
    def __init__(self) -> None:
        self.runs: list[dict[str, Json]] = []
        self._groups: dict[tuple[str, str | None, str | None], dict[str, Json]] = {}

    def add(self, run: str, version: int, verdict: str, findings: list[Finding]) -> None:
        firsts: dict[tuple[str, str | None, str | None], Finding] = {}
        for finding in findings:  # a loop finds the same in each turn
            firsts.setdefault((finding.kind, finding.step, finding.field), finding)
        kept = list(firsts.items())[:_MOST_OF_A_RUN]
        for key, finding in kept:
            group = self._groups.setdefault(key, finding._asdict() | {"count": 0, "run": run, "varies": False})
            group["count"] += 1
            group["varies"] |= group["message"] != finding.message
            group["doubtful"] &= finding.doubtful
        entry = {"run": run, "version": version, "verdict": verdict, "findings": [one.message for _, one in kept]}
        self.runs.append(entry | ({"more": len(firsts) - len(kept)} if len(firsts) > len(kept) else {}))

    def view(self, flow: Flow, reached: Collection[str], notes: list[str]) -> dict[str, Json]:
        verdicts = [run["verdict"] for run in self.runs]
        groups = sorted(self._groups.values(), key=lambda group: -group["count"])
        if len(groups) > _MOST_GROUPS or any("more" in run for run in self.runs):
            notes = [*notes, f"Only {_MOST_OF_A_RUN} findings of a run, and {_MOST_GROUPS} groups, are shown."]
        unreached = [
            {"step": step.label, "kind": step.kind, "line": step.line}
            for step in flow.all_steps()
            if step.place not in reached and step.kind != "undo" and step.place[0].isdigit()  # the others are triggers
        ]
        counts = {verdict: verdicts.count(verdict) for verdict in ("same", "different", "unknown")}
        return counts | {"runs": self.runs, "groups": groups[:_MOST_GROUPS], "unreached": unreached, "notes": notes}
