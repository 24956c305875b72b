"""What `retry --latest` keeps, which keys it hands over, and which runs it leaves alone."""

import pytest

from fuseway.engine.data.errors import Refusal
from support.world import FakeWorld


def call(path, id=None, **options):
    return {"http": {"url": f"http://partner/{path}", **options}} | ({"id": id} if id else {})


CHARGE, BROKEN, FAIL = call("charge", "charge"), call("404"), {"fail": "no"}


def failed(flow):
    world = FakeWorld(flow, {"n": 1})
    world.signals["go"] = 2
    assert world.finish().status == "failed"
    return world


def paths(world):
    return [url.rpartition("/")[2] for _, url, _ in world.calls]


def keys(world):
    return [key for key, _, _ in world.calls]


def each(items, *body):
    return {"for": items, "do": list(body)}


def test_data_is_worked_out_again_and_no_effect_is_repeated():
    effects = [call("charge", json="{{ vars.fee }}"), {"memory": {"add": "n"}}, {"wait": {"signal": "go"}}, {"wait": 9}]
    world = failed([{"set": {"fee": 1}}, *effects, FAIL])
    view = world.move_to([{"set": {"a": 0}}, {"set": {"fee": 2}}, *effects, {"return": "{{ vars.fee }}"}])
    assert [step["differs"] for step in view["kept"]] == [True, False, False, False]
    assert (world.attempt().output, paths(world), world.memory["n"], world.signals["go"]) == (2, ["charge"], 1, 1)


def test_the_failed_call_keeps_its_key_through_moves_and_a_rollback_and_no_other_gets_it():
    world = failed([BROKEN])
    for flow in ([call("new"), BROKEN], [call("new"), FAIL], [{"set": {}}, call("new"), call("other"), BROKEN]):
        world.move_to(flow)
        world.finish()
    assert paths(world) == ["404", "new", "404", "other", "404"]
    assert len(set(keys(world)[::2])) == 1 and len(set(keys(world))) == 3


def test_a_mended_call_keeps_its_key_only_by_its_id():
    for id, distinct in (("ship", 1), (None, 2)):
        world = failed([call("404", id)])
        assert world.move_to([call("ship", id)])["next"][0]["same_key"] == bool(id)
        assert (world.finish().status, len(set(keys(world)))) == ("completed", distinct)


def test_an_id_that_a_renamed_call_had_gives_a_new_call_no_key():
    world = failed([CHARGE, FAIL])
    world.move_to([call("charge", "pay"), FAIL])
    world.move_to([call("charge", "pay"), call("fee", "charge")])
    world.finish()
    assert (paths(world), len(set(keys(world)))) == (["charge", "fee"], 2)


def test_a_new_call_may_come_before_a_finished_one():
    world = failed([CHARGE, FAIL])
    world.move_to([{"try": [call("check")]}, CHARGE])
    assert (world.finish().status, paths(world)) == ("completed", ["charge", "check"])


def test_a_loop_goes_on_in_its_turn_and_another_item_gets_another_key():
    world = failed([each(["a", "404", "b"], call("{{ item }}"))])
    world.move_to([each(["a", "b"], call("{{ item }}"))])
    assert (world.finish().status, paths(world), len(set(keys(world)))) == ("completed", ["a", "404", "b"], 3)


def test_a_call_that_is_mended_in_a_loop_keeps_its_finished_turns():
    world = failed([each(["a", "404"], call("{{ item }}", "ship")) | {"concurrency": 1}])
    world.move_to([each(["a", "404"], call("v2-{{ item }}", "ship"))])
    assert (world.finish().status, paths(world), len(set(keys(world)))) == ("completed", ["a", "404", "v2-404"], 2)


ITEM = call("{{ item }}", "charge")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ([CHARGE], [call("other")], "has no step with that id"),
        ([call("charge")], [call("charge", json=1)], "it has no id"),
        ([call("charge", method="PUT")], [call("charge", method="DELETE")], "it has no id"),
        ([{"memory": {"add": "n"}}], [{"set": {}}], "`memory` on line 1 has happened"),
        ([CHARGE], [{"if": "input.n > 1", "then": [CHARGE]}], "would not reach it"),
        ([CHARGE], [{"return": 1}, CHARGE], "would not reach it"),
        ([CHARGE], [FAIL, CHARGE], "would fail before it"),
        ([CHARGE], [each([1], CHARGE)], "depends on"),
        ([CHARGE], [call("a", "a"), {"if": "steps.a.body", "then": [CHARGE]}], "depends on `a`"),
        ([CHARGE], [call("a", "a"), {"if": "steps.a.body", "then": [{"return": 1}]}, CHARGE], "depends on `a`"),
        ([each(["a", "b"], ITEM)], [each(["b", "a"], ITEM)], "in a turn"),
        ([each(["a", "b"], ITEM)], [each(["a"], ITEM)], "not in that turn"),
        ([each(["404", "b"], ITEM)], [each(["b", "404"], ITEM)], "called in a turn"),
    ],
)
def test_a_run_whose_effect_cannot_be_placed_is_left_alone(old, new, reason):
    with pytest.raises(Refusal, match=reason):
        failed([*old, FAIL]).move_to(new)


def test_a_call_that_may_have_taken_effect_is_not_sent_under_another_key():
    world = FakeWorld([call("charge")])
    world.crash_in_call = 1
    world.finish()
    with pytest.raises(Refusal, match="may have taken effect"):
        world.move_to([call("charge", json=1)])
