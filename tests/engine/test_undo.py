"""What is undone, in which order, and what Retry then keeps."""

import json

import pytest

from fuseway.actors.transitions.runs import undoing
from fuseway.engine.flows.lint.reads import impossible_reads
from fuseway.engine.flows.loader import load_flow
from fuseway.engine.reading.document import InvalidDocument
from fuseway.engine.records.journal import without_failure
from fuseway.engine.records.runs import Run
from support.world import FakeWorld

FAIL = {"fail": "no"}


def call(path, body=None):
    return {"http": {"url": f"http://partner/{path}", "json": body}}


def done(name, body=None):
    return {"id": name, **call(name, body), "undo": [call(f"un{name}", f"{{{{ steps.{name}.body }}}}")]}


def seen(world):
    return [f"{url.rpartition('/')[2]}{json.loads(body) or ''}" for _, url, body in world.calls]


def retry(world, cut=None):
    """Gives the calls that follow, and whether each has a key that was used before."""
    run, old = Run("run", "test", 0, 0, version=1), {key for key, *_ in world.calls}
    kept, _, names = undoing.to_start_again(world.flow, run, world.records, cut or len(world.records))
    undoing.renew(run, names)
    world.records, world.renewed, world.calls = without_failure(kept), run.renewed, []
    world.finish()
    return dict(zip(seen(world), (key in old for key, *_ in world.calls), strict=True))


@pytest.mark.parametrize(
    ("steps", "calls"),
    [
        ([done("a"), done("b")], "a b"),
        ([done("a"), done("b"), {**call("404"), "undo": [call("never")]}], "a b 404 unb una"),
        ([{"for": [1, 2], "do": [done("a", "{{ item }}")]}, FAIL], "a1 a2 una2 una1"),
        ([done("a"), {"try": [done("b"), FAIL]}, done("c")], "a b unb c"),
        ([{"try": [done("a"), {"try": [done("b"), FAIL]}]}, done("c"), FAIL], "a b unb c unc una"),
        ([{"if": "true", "then": [done("a")], "undo": [call("outer")]}, FAIL], "a outer una"),
        ([{"for": [1], "do": [{"if": "true", "then": ["break"], "undo": [call("left")]}]}, FAIL], "left"),
        ([{"parallel": {"x": [{"wait": 9}, done("a")], "undo": [done("b"), FAIL]}}], "b a una unb"),
        ([{"set": {"n": 1}, "undo": [call("was", "{{ vars.n + undo.output.n }}")]}, {"set": {"n": 5}}, FAIL], "was2"),
        ([done("a"), {**call("b"), "undo": [{"try": [call("404")]}]}, FAIL], "a b 404 una"),
        ([done("a"), {"id": "again", "jump": "again"}], "a una"),
    ],
)
def test_finished_steps_are_undone_newest_first(steps, calls):
    world = FakeWorld(steps, steps_per_run=20)
    world.finish()
    assert seen(world) == calls.split()


def test_no_try_catches_a_failed_undo_and_the_run_goes_on_after_a_retry():
    undo = [{"lookup": {"map": "codes", "key": "a"}}, call("unb")]
    world = FakeWorld([done("a"), {"try": [{"try": [{**call("b"), "undo": undo}, FAIL]}]}, call("c")])
    assert world.finish().error["code"] == "undo_failed"
    world.mapped = True
    assert retry(world) == {"unb": False, "c": False}


def test_retry_keeps_a_branch_that_only_ran_beside_an_undone_step():
    branches = {"x": [call("before"), done("a"), call("after")], "y": [{"wait": 9}, call("beside")]}
    world = FakeWorld([{"parallel": branches}, call("joined"), FAIL])
    assert world.finish().undone
    assert retry(world) == {"a": False, "after": True, "joined": True, "una": False}


def test_retry_renews_what_is_inside_an_undone_step_and_what_a_later_try_had_undone():
    outer = {"for": [1], "do": [call("inner")], "undo": [call("unloop")]}
    world = FakeWorld([{"try": [done("a"), FAIL]}, outer, {"try": [done("b"), FAIL]}, FAIL])
    world.finish()
    assert retry(world) == {"inner": False, "b": False, "unb": False, "unloop": False}


def test_a_retry_from_a_step_inside_a_try_does_not_take_an_undone_step_for_finished():
    world = FakeWorld([{"try": [done("a"), call("b"), FAIL]}, FAIL])
    world.finish()
    assert list(retry(world, cut=2)) == ["a", "b", "una"]


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ("[{set: {a: 1}, undo: [{set: {a: 2}, undo: [wait: 1]}]}]", "cannot have an 'undo' of its own"),
        ("[{fail: x, undo: [wait: 1]}]", "leaves nothing to undo"),
        ("[{wait: 1, undo: [return]}]", "'return' cannot stand in an 'undo'"),
        ("[{id: top, wait: 1, undo: [jump: top]}]", "cannot leave an 'undo'"),
        ("[{for: [1], do: [{wait: 1, undo: [break]}]}]", "only inside a loop"),
        ("[{wait: 1}, {undo: [wait: 1]}]", "belongs to the step above"),
        ("[{wait: 1, undo: {wait: 1}}]", "expected a list"),
        ("[{return: '{{ undo.output }}'}]", "unknown name 'undo'"),
    ],
)
def test_check_refuses(steps, problem):
    with pytest.raises(InvalidDocument, match=problem):
        load_flow(f"steps: {steps}", "test")


def test_an_undo_may_read_its_own_step_but_no_later_one():
    flow = load_flow("steps: [{id: a, wait: 1, undo: [fail: '{{ steps.a }}{{ steps.b }}']}, {id: b, wait: 1}]", "test")
    assert [finding.message.split()[0] for finding in impossible_reads(flow)] == ["steps.b"]
