"""Explanations."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Query

from ...actors.host import Host
from ...actors.state import explain
from ...actors.state.explain import Explainer, Explanation
from ...actors.state.flow_evidence import EVERYTHING, UNDELIVERED
from ...engine.data.errors import Refusal
from ...engine.records.remedies import Remedy
from ...storage.store import Tx
from ...storage.tables.dead_letters import known_letter
from ..base.every_host import EveryHost, question
from ..base.merging import Row, added
from ..base.privacy import Sight
from ..base.replies import Reply
from ..base.views import explanation_view
from .common import FlowName, Hosts, Sees, TheHost
from .one_run import TheRun

router = APIRouter(prefix="/api", tags=["explanations"])


@question
def evidence_of(host: Host, _sight: Sight, flows: list[str], parts: list[str]) -> dict[str, Row]:
    """Nothing is veiled here. The host that words the explanation does that."""
    stale = host.cluster.stale_flows()
    with host.store.reading() as tx:
        here, known = Explainer(host, tx), host.catalog.known
        found = {flow: here.evidence(flow).parts(parts, stale=flow in stale) for flow in flows if flow in known}
    for one in found.values():
        one["alerts"] = [alert | {"host": host.cluster.name} for alert in one.get("alerts", ())]
    return found


def gathered(hosts: EveryHost, flow: str, parts: Sequence[str] = EVERYTHING) -> dict[str, Row]:
    """For `explainer`. A single host reads its evidence as it goes."""
    return added(hosts.ask(evidence_of, [flow], parts).values()) or {} if hosts.clustered else {}


def explainer(hosts: EveryHost, tx: Tx, evidence: dict[str, Row]) -> Explainer:
    made = Explainer(hosts.host, tx, hosts.sight.of_data)
    for flow in evidence.keys() & hosts.host.catalog.known.keys():
        made.evidence(flow).take(evidence[flow])
    return made


@router.get("/flows/{name}/why")
def why_flow(hosts: Hosts, name: FlowName) -> Reply:
    return hosts.reply(explanation_view(explain_flow(hosts, name)))


def explain_flow(hosts: EveryHost, name: str) -> Explanation:
    """With what is wrong in its file, which only the folder knows."""
    host, sight = hosts.host, hosts.sight
    file = host.deployer.files.get(name)
    errors = [problem for problem in host.deployer.problems if problem.severity == "error"]
    errors = [problem for problem in errors if (problem.file == file if file else PurePath(problem.file).stem == name)]
    refused = [f"Its file was refused: {problem if sight.of_files() else problem.file}" for problem in errors[:3]]
    advised: list[Remedy] = [("Mend the file, then deploy it", "fuseway deploy")] if refused else []
    if refused and name not in host.catalog.flows:
        return Explanation(f"{name} is not deployed", refused, advised)
    host.catalog.get(name)
    evidence = gathered(hosts, name)
    with host.store.reading() as tx:
        summary, facts, remedies = explainer(hosts, tx, evidence).flow(name)
    if silent := about_silent_home(host, name):
        summary, facts = silent.summary, silent.facts + facts
        remedies = silent.remedies + [one for one in remedies if one[1] != "fuseway hosts"]
    advised = [one for one in advised if one[1] not in (command for _, command in remedies)]
    return Explanation(summary, facts + refused, remedies + advised)


def about_silent_home(host: Host, flow: str) -> Explanation | None:
    if not (home := host.cluster.silent_home(flow)):
        return None
    if not home.obstacle:
        return Explanation(f"{flow} is being taken over, because its home {home.name} does not answer", [], [])
    advice = f"Start the host {home.name} again"
    if host.catalog.known[flow].record.replicated:
        advice += ", or give another host what it needs to take the flow"
    summary = f"{flow} waits for its home {home.name}, which does not answer"
    return Explanation(summary, [f"No other host takes it over: {home.obstacle}."], [(advice, "fuseway hosts")])


@router.get("/runs/{run}/why")
def why_run(named: TheRun, sight: Sees) -> Reply:
    with named.reading() as (tx, run):
        return Reply(explanation_view(named.why(tx, run, sight)))


@router.get("/dead-letters/{letter}/why")
def why_letter(hosts: Hosts, letter: str) -> Reply:
    return hosts.reply(explanation_view(explain_letter(hosts, letter)))


def explain_letter(hosts: EveryHost, letter: str) -> Explanation:
    """Its advice counts the letters that a replay of all would take."""
    with hosts.host.store.reading() as tx:
        flow = known_letter(tx, letter).flow
    evidence = gathered(hosts, flow, UNDELIVERED)
    with hosts.host.store.reading() as tx:
        return explainer(hosts, tx, evidence).letter(known_letter(tx, letter))


@question
def explain_alert(host: Host, _sight: Sight, alert: int) -> Row | None:
    with host.store.reading() as tx:
        found = host.faults.alert(tx, alert)
    return explanation_view(explain.of_alert(found)) if found else None


@router.get("/alerts/{alert}/why")
async def why_alert(host: TheHost, sight: Sees, alert: int, of: Annotated[str, Query(alias="host")] = "") -> Reply:
    """Each host of a cluster numbers its own alerts. Without `host`, this one is meant."""
    hosts = EveryHost(host, sight, of or host.cluster.name)
    if 0 < alert < 2**63 and (found := added((await hosts.gather(explain_alert, alert)).values())):
        return Reply(found)
    if hosts.missing():
        raise Refusal(503, "host_unreachable", f"the host {of} did not answer; see 'fuseway hosts'", **hosts.missing())
    raise Refusal(404, "not_found", "there is no such alert")
