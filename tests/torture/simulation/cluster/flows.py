"""The cluster's workspace. Every run tells the partner which messages it has, and what its flow's counter gave it."""

from functools import cache

from fuseway.actors.state.catalog import Candidate, Deploy
from fuseway.engine.settings.workspace import load_settings

from ..flows import cached_load

FAILOVER_S = 5
_SETTINGS = f"""
cluster: {{nats: "nats://nats.test", host: HOST, failover_after: {FAILOVER_S}s}}
durability: replicated
engine: {{retry_delays: [1s]}}
limits: {{runs_per_minute: 1000, failures_in_a_row: 1000, breaker_failures: 1000, max_age: 1d}}
"""
_BETWEEN = """
  - if: input.kind == 'wait'
    then: [wait: 2s]
  - if: input.kind == 'signal'
    then: [wait: {signal: go, timeout: 1d}]
  - if: input.kind == 'approval'
    then: [approval: {to: owner, text: Pay it, choices: [approve, reject]}]
  - if: input.kind == 'emit'
    then: [emit: {event: note, each: "{{ input.parts }}"}]
  - if: input.kind == 'feed'
    then: [run_flow: {flow: child, each: "{{ input.parts }}", concurrency: 1}]
  - if: input.kind in ['child', 'refused child']
    then: [run_flow: {flow: child, wait: true, input: "{{ input }}"}]
  - if: input.kind == 'timer'
    then: [timer: {name: "t{{ input.n }}", after: 3s, data: {n: "{{ -input.n }}", kind: fired}}]
"""


def _flow(head, messages="[input.n]", between=""):
    def call(step, count):
        """It has no id, so its key depends on its version's number."""
        body = f'{{step: {step}, messages: "{{{{ {messages} }}}}", count: {count}}}'
        return f'  - {{http: {{url: "http://partner.test", json: {body}}}}}\n'

    counted = '"{{ steps.count }}"'
    steps = [call("first", "null"), "  - {id: count, memory: {add: runs}}\n", call("second", counted), between]
    return "".join([f"{head}\nsteps:\n", *steps, call("last", counted)])


STEPS = ("first", "second", "last")
SOURCES = {
    "pay": _flow("on: {webhook: {}, timer: 't*'}", between=_BETWEEN),
    "ordered": _flow("on: {webhook: {}, event: note}\nkey: input.key"),
    "digest": _flow("on: webhook\nbatch: {size: 3, within: 2s}", "input | map(attribute='n') | list"),
    "child": _flow(""),
    "tick": _flow("on: {schedule: {every: 10s}}", "[trigger.time]"),
}


@cache
def settings_of(host):
    text = _SETTINGS.replace("HOST", host)
    return load_settings(text), text


def deployment(host, version=0):
    """Each version gives every step another place."""
    sources = {
        name: text.replace("\nsteps:\n", "\nsteps:\n" + "  - set: {}\n" * version) for name, text in SOURCES.items()
    }
    candidates = [Candidate(cached_load(source, name), source, None) for name, source in sources.items()]
    return Deploy("owner", candidates, settings=settings_of(host))
