"""The simulated workspace: every kind of effect, and limits low enough that a few messages reach them."""

from functools import cache

from fuseway.actors.transitions.deploying import Candidate, Deploy
from fuseway.engine.loader import load_flow
from fuseway.engine.settings import load_settings

SETTINGS = """
engine: {lease: 2s, retry_delays: [1s]}
limits:
  {concurrent_runs: 2, waiting_runs: 3, max_age: 30s, runs_per_minute: 6, failures_in_a_row: 3, hops: 2, fan_out: 2,
   device_commands_per_minute: 2, breaker_failures: 3, breaker_pause: 2s}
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
    "child": "steps: [{id: function, python: {call: 'a:b', timeout: 1s, retry: 2}}, {id: count, memory: {add: runs}}]",
    "echo": "on: {event: again}\nsteps: [{id: count, memory: {add: runs}}, {id: loop, emit: again}]",
}
NAMES = ("pay", *OTHERS)
KINDS = ("plain", "wait", "branches", "child", "loop")
settings = load_settings(SETTINGS)
cached_load = cache(load_flow)


def deployment(version, *, replace=False):
    sources = {"pay": PAY.replace("VERSION", str(version)), **OTHERS}
    candidates = [Candidate(cached_load(source, name), source, None) for name, source in sources.items()]
    return Deploy("owner", candidates, settings=(settings, SETTINGS), replace=replace)
