"""The simulated workspace: every kind of effect, and limits low enough that a few messages reach them."""

from functools import cache

from fuseway.actors.state.catalog import Candidate, Deploy
from fuseway.engine.flows.loader import load_flow
from fuseway.engine.settings.workspace import load_settings

SETTINGS = """
engine: {lease: 2s, retry_delays: [1s]}
limits:
  {concurrent_runs: 2, waiting_runs: 3, max_age: 30s, runs_per_minute: 6, failures_in_a_row: 3, hops: 2, fan_out: 2,
   device_commands_per_minute: 2, breaker_failures: 3, breaker_pause: 2s, duplicate_window: 30d}
"""
PAY = """
on: webhook
steps:
  - {id: count, memory: {add: runs}}
  - {id: first, http: {url: "http://partner.test/first", retry: {attempts: 2, delay: 1s}}}
  - if: input.kind == 'wait'
    then: [wait: {signal: go, timeout: 3s}]
  - if: input.kind == 'branches'
    then:
      - parallel:
          left: [{id: left, http: "http://partner.test/left"}]
          right: [wait: 200ms, {id: notes, emit: {event: note, each: [0, 1, 2]}}]
  - if: input.kind == 'child'
    then: [{id: child, run_flow: {flow: child, wait: true}}]
  - if: input.kind == 'loop'
    then: [{id: loop, emit: again}]
  - if: input.kind == 'bulk'
    then: [{id: bulk, run_flow: {flow: ordered, each: [0, 1, 2], concurrency: 2}}]
  - if: input.kind == 'mapped'
    then:
      - {id: found, try: [lookup: {map: codes, key: a}]}
      - if: steps.found.failed
        then: [{id: reject, http: "http://partner.test/reject"}]
        else: [{id: ship, http: "http://partner.test/ship"}]
  - if: input.kind == 'saga'
    then:
      - {id: hold, http: "http://partner.test/hold", undo: [{id: unhold, http: "http://partner.test/unhold"}]}
      - {id: book, http: "http://partner.test/book", undo: [{id: unbook, http: "http://partner.test/unbook"}]}
      - lookup: {map: codes, key: a}
  - {id: last, http: "http://partner.test/last"}
  - return: {count: "{{ steps.count }}", version: VERSION}
"""
OTHERS = {
    "note": """
on: {event: note}
key: "1"
steps:
  - {id: count, memory: {add: runs}}
  - try: [{id: pump, command: {device: pump, name: run}}]
""",
    "child": """
steps:
  - {id: function, python: {call: 'a:function', timeout: 1s, retry: 2}}
  - {id: next_function, python: 'a:next_function'}
  - {id: count, memory: {add: runs}}
""",
    "ordered": "key: '1'\nsteps: [{id: count, memory: {add: runs}}, {id: turn, http: 'http://partner.test/turn'}]",
    "echo": "on: {event: again}\nsteps: [{id: count, memory: {add: runs}}, {id: loop, emit: again}]",
}
NAMES = ("pay", *OTHERS)
KINDS = ("plain", "wait", "branches", "child", "loop", "bulk", "bulk", "mapped", "mapped", "saga", "saga")
settings = load_settings(SETTINGS)
cached_load, _cached_settings = cache(load_flow), cache(load_settings)


def deployment(version, features, *, replace=False, waits=False):
    pay = PAY.replace("VERSION", str(version))
    moved = pay.replace("steps:\n", "steps:\n  - set: {}\n")  # for `retry --latest`, every step gets another place
    sources = {"pay": pay if version % 2 else moved, **OTHERS}
    sources |= {feature.name: source for feature in features if (source := feature.source())}
    candidates = [Candidate(cached_load(source, name), source, None) for name, source in sources.items()]
    text = SETTINGS + "overflow: wait\non_outage: wait\n" * waits + "".join(feature.settings() for feature in features)
    return Deploy("owner", candidates, settings=(_cached_settings(text), text), replace=replace)
