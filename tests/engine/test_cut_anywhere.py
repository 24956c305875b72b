"""The central property: a run that is cut and resumed does what one that was never cut does."""

import itertools
from collections import Counter

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from fuseway.engine.records.journal import DONE, place_of
from fuseway.engine.settings.limits import Limits
from support.world import FakeWorld

quick = settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
CONDITIONS = ["true", "vars.n is even", "vars.n < 3", "input.absent"]
BODY = {"n": "{{ vars.n }}", "id": "{{ uuid() }}", "at": "{{ now() }}"}


@st.composite
def flows(draw, branching=False, undoing=False):
    ids = (f"s{number}" for number in itertools.count())

    deepest = 2 if undoing else 3

    def steps(depth, targets, in_loop, in_branch=False):
        own = [next(ids) for _ in range(draw(st.integers(1, 3) if depth else st.integers(2, 4)))]
        return [undoable({"id": id, **step(depth, targets + own, in_loop, in_branch)}) for id in own]

    def undoable(step):
        if not (undoing and draw(st.booleans())):
            return step
        path = draw(st.sampled_from(["undo"] * 7 + ["undo" if branching else "404"]))  # else the order decides the rest
        call = {"http": {"url": f"http://partner/{step['id']}/{path}", "json": [BODY, "{{ undo }}"]}}
        return step | {"undo": [*draw(st.sampled_from([[], [{"wait": 5}], [{"memory": {"add": "undone"}}]])), call]}

    def step(depth, targets, in_loop, in_branch):
        def body(in_loop=in_loop):
            return steps(depth + 1, targets, in_loop, in_branch)

        def call(path, **options):
            return {"http": {"url": f"http://partner/{path}", "json": BODY, **options}}

        def sometimes(step):
            return {"if": draw(st.sampled_from(CONDITIONS[:3])), "then": [count(), step]}

        def count():
            return {"set": {"n": "{{ vars.n + 1 }}"}}

        nested = [
            lambda: {"try": body()},
            lambda: {"try": [*body(), call("404")]},
            lambda: {"try": [{"lookup": {"map": "codes", "key": "a"}}, call("mapped")]},
            lambda: {"for": [1, 2], "do": body(True)},
            lambda: {"while": "vars.n < 4", "max_turns": 2, "do": [count(), *body(True)]},
            lambda: {"if": draw(st.sampled_from(CONDITIONS)), "then": body(), "else": body()},
        ]
        if branching:
            nested += [
                lambda: {"parallel": {name: steps(depth + 1, [], False, True) for name in "ab"}},
                lambda: {"for": [1, 2, 3], "concurrency": 2, "do": steps(depth + 1, [], False, True)},
            ] * 3
        plain = [
            lambda: {"memory": {"add": "total"}},
            lambda: {"wait": {"signal": "plenty", "timeout": 30}},
            # Which of two branches takes a scarce signal is a race, cut or not.
            lambda: {"wait": {"signal": "never" if in_branch else "once", "timeout": 5}},
            lambda: call("ok"),
            count,
            lambda: {"wait": draw(st.integers(0, 60))},
            lambda: sometimes({"jump": draw(st.sampled_from(targets))}),
            lambda: sometimes(call("503", retry={"attempts": 2})),
            lambda: sometimes({"fail": "at {{ vars.n }}"}),
            lambda: sometimes(count() if in_branch else {"return": "{{ vars.n }}"}),
            *(lambda kind=kind: sometimes({kind: None}) for kind in ("break", "continue") if in_loop),
        ]
        return draw(st.sampled_from(nested + plain if depth < deepest else plain))()

    last = {"fail": "at the end"} if undoing else {"return": ["{{ vars }}", "{{ steps }}"]}
    return [{"set": {"n": 0}}, *steps(0, [], False), last]


def world_for(flow):
    world = FakeWorld(flow, {}, steps_per_run=30)
    world.signals.update(plenty=100, once=1)
    return world


def story(world):
    return (
        Counter(repr((record[:4], record.value)) for record in world.records),
        world.memory,
        world.signals,
        world.cost,
    )


@quick
@given(flows())
def test_a_cut_after_any_record_changes_neither_result_nor_effects(flow):
    whole = world_for(flow)
    expected = whole.finish()
    for cut in range(1, len(whole.records) + 1):
        world = world_for(flow)
        world.crash_after_record = cut
        assert world.finish() is None
        assert world.finish() == expected
        assert world.calls == whole.calls
        assert story(world) == story(whole)


@quick
@given(flows(branching=True))
def test_a_cut_changes_nothing_however_the_branches_interleave(flow):
    whole = world_for(flow)
    expected = whole.finish()
    assume((expected.error or {}).get("code") != "step_limit")  # which branch meets it is a race
    for cut in range(1, len(whole.records) + 1):
        world = world_for(flow)
        world.random.seed(cut)
        world.crash_after_record = cut
        assert world.finish() is None
        assert world.finish() == expected
        assert Counter(world.calls) == Counter(whole.calls)
        assert story(world) == story(whole)


@quick
@given(flows())
def test_a_crash_in_a_call_repeats_only_that_call_with_its_key_and_body(flow):
    whole = world_for(flow)
    whole.finish()
    for cut in range(1, len(whole.calls) + 1):
        world = world_for(flow)
        world.crash_in_call = cut
        assert world.finish() is None
        del world.records[world.on_disk :]  # all that the run had not waited for is lost
        world.clock += 1000
        world.finish()
        assert world.calls[: cut + 1] == [*whole.calls[:cut], whole.calls[cut - 1]]
        assert len(world.calls) == len(whole.calls) + 1


@quick
@given(flows(), st.booleans())
def test_what_led_to_a_call_stands_even_if_the_host_would_now_answer_otherwise(flow, mapped):
    def world_with_map():
        world = world_for(flow)
        world.mapped = mapped
        return world

    whole = world_with_map()
    whole.finish()
    for cut in range(1, len(whole.calls) + 1):
        world = world_with_map()
        world.crash_in_call = cut
        assert world.finish() is None
        del world.records[world.on_disk :]
        world.mapped = not mapped
        world.finish()
        assert world.calls[: cut + 1] == [*whole.calls[:cut], whole.calls[cut - 1]]


def without_call_ids(written):
    """Such calls are known by their places, which is what makes a key hard to keep."""
    if isinstance(written, list):
        return [without_call_ids(one) for one in written]
    if not isinstance(written, dict):
        return written
    if "jump" in written:
        return {"set": {}}
    return {key: without_call_ids(value) for key, value in written.items() if key != "id" or "http" not in written}


@settings(quick, max_examples=25)
@given(st.booleans().flatmap(flows), st.booleans(), st.data())
def test_a_run_that_goes_on_in_later_versions_after_a_cut_makes_the_same_calls(flow, bare, data):
    flow = without_call_ids(flow) if bare else flow
    whole = world_for(flow)
    expected = whole.finish()
    assume((expected.error or {}).get("code") != "step_limit")
    for cut in data.draw(st.sets(st.integers(1, len(whole.records)), min_size=1, max_size=3)):
        world = world_for(flow)
        world.crash_after_record = cut
        assert world.finish() is None
        world.limits = Limits(steps_per_run=40)  # for the steps that are added
        world.move_to([{"try": [{"set": {}}]}, *flow])
        world.move_to([{"set": {"n": 0}}, {"set": {}}, *flow[1:]] if cut % 2 else flow)  # or a rollback

        assert world.finish().status == expected.status
        # Retry gives a call that has no result all its attempts again.
        assert set(world.calls) == set(whole.calls) or "503" in str(flow)
        assert {call[:2] for call in world.calls} == {call[:2] for call in whole.calls}
        assert len(answered(world)) == len(answered(whole))
        assert (world.memory, world.signals) == (whole.memory, whole.signals)


def answered(world):
    return [call for call in world.calls if call[1].endswith(("/ok", "/mapped"))]


def assert_each_finished_step_was_undone_once(world, outcome):
    ended = [record.position for record in world.records if record.mark == DONE]
    finished = [position for position in ended if world.flow.by_place[place_of(position)].kind != "undo"]
    undone = [position.replace(".undo#", "#") for position in ended if ".undo#" in position]
    owed = [position for position in finished if world.flow.by_place[place_of(position)].undo]
    assert len(set(undone)) == len(undone)
    assert set(undone) <= set(owed)
    if outcome.error and outcome.error["code"] != "undo_failed":
        assert set(undone) == set(owed)
    by_run = [
        one.position.replace(".undo#", "#")
        for one in world.records
        if one.kind == "undo" and one.value and one.value["by"] == "run"
    ]
    assert by_run == sorted(by_run, key=owed.index, reverse=True)


@settings(quick, max_examples=25)
@given(st.booleans().flatmap(lambda branching: flows(branching, undoing=True)))
def test_a_cut_changes_nothing_about_undoing(flow):
    whole = world_for(flow)
    expected = whole.finish()
    assume(whole.flow.undoes and len(whole.records) <= 50)  # each cut replays them all, at each wait
    racing = any(step.runs_side_by_side() for step in whole.flow.all_steps())
    for cut in range(1, len(whole.records) + 1):
        world = world_for(flow)
        world.random.seed(cut)
        world.crash_after_record = cut
        if (outcome := world.finish() or world.finish()) and not racing:
            assert (outcome, world.calls, story(world)) == (expected, whole.calls, story(whole))
        assert len(set(world.calls)) == len({key for key, *_ in world.calls})
        assert_each_finished_step_was_undone_once(world, outcome)


@settings(quick, max_examples=20)
@given(flows(branching=True, undoing=True))
def test_a_cancel_with_undo_after_any_record_undoes_what_had_finished_and_starts_nothing_else(flow):
    whole = world_for(flow)
    whole.finish()
    assume(whole.flow.undoes and len(whole.records) <= 50)  # each cut replays them all, at each wait
    for cut in range(1, len(whole.records) + 1):
        world = world_for(flow)
        world.crash_after_record = cut
        assert world.finish() is None
        world.undoing, before = {"code": "cancelled", "message": "", "step": None}, len(world.calls)
        outcome = world.finish()
        assert outcome.undone
        assert all(url.endswith("/undo") for _, url, _ in world.calls[before:])
        assert_each_finished_step_was_undone_once(world, outcome)
