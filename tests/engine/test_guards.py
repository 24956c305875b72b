"""Each guard at its default, on a fake clock."""

from collections import Counter

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from fuseway.engine.data.values import pack, unpack
from fuseway.engine.guards.breaker import Breaker
from fuseway.engine.guards.scheduler import Rules, Scheduler
from fuseway.engine.records.calls import counts_as_failure
from fuseway.engine.records.runs import Ticket
from fuseway.engine.settings.limits import Limits
from fuseway.engine.settings.workspace import load_settings
from support.world import FakeWorld


class Flow:
    """Drives a Scheduler as a flow's actor does. Runs are numbered in order of arrival."""

    def __init__(self, root=False, interval_s=None, rejects=False, overflow="drop", **limits):
        self.stored_keys = {}
        rules = Rules(Limits(**limits), root, interval_s, "reject" if rejects else overflow)
        self.scheduler = Scheduler(rules, self.stored_keys.get)
        self.now, self.tickets, self.saved = 1_800_000_000.0, {}, pack(None)
        self.started, self.dropped, self.hits, self.tripped = [], {}, Counter(), Counter()

    def decide(self):
        decisions = self.scheduler.decide(self.now)
        self.started += [ticket.run for ticket in decisions.starts]
        self.stored_keys |= {ticket.key: ticket.run for ticket in decisions.starts if ticket.run in self.tickets}
        self.dropped.update(decisions.drops)
        self.hits += decisions.hits
        self.tripped += decisions.tripped
        if decisions.state_changed:
            self.saved = pack(self.scheduler.saved())

    def send(self, times=1, end=None, **facts):
        """Gives the guard that refused the last one."""
        guard = None
        for _ in range(times):
            self.now += 0.001
            ticket = Ticket(len(self.tickets), self.now, **facts)
            if not (guard := None if ticket.inside else self.scheduler.refusal(ticket, self.now)):
                self.tickets[ticket.run] = ticket
                self.scheduler.arrive(ticket, self.now)
            self.decide()
            if end:
                self.finish(end)
        return guard

    def leave(self, run, status="completed"):
        if status != "waiting" and run in self.tickets and self.stored_keys.get(self.tickets[run].key) == run:
            del self.stored_keys[self.tickets[run].key]
        self.scheduler.leave(run, status, self.now)
        self.decide()

    def finish(self, status="completed"):
        while self.scheduler.running:
            self.leave(min(self.scheduler.running), status)

    def after(self, seconds):
        self.now += seconds
        self.decide()

    def drain(self):
        self.finish()
        while self.scheduler.queue.waiting:
            self.after(self.scheduler.wake_at - self.now)
            self.finish()

    def pause(self):
        self.scheduler.pause(self.now)
        self.decide()

    def resume(self):
        self.scheduler.resume(self.now)
        self.decide()

    def restart(self, outage_s=0, paused_since=None):
        old, self.scheduler = self.scheduler, Scheduler(self.scheduler.rules, self.stored_keys.get, unpack(self.saved))
        self.now += outage_s
        for ticket in old.queue.tickets():
            self.scheduler.restore(ticket)
            self.scheduler.release(ticket.queued_at)
        self.scheduler.catch_up(paused_since, self.now)
        self.decide()


def test_the_6000th_start_in_a_minute_passes_and_the_next_pauses_even_after_a_restart():
    flow = Flow()
    flow.send(6000, end="completed")
    assert len(flow.started) == 6000 and not flow.scheduler.paused
    flow.restart()
    flow.send()
    assert len(flow.started) == 6000 and flow.scheduler.paused and flow.scheduler.queue.waiting == 1
    assert flow.hits == flow.tripped == {"runs_per_minute": 1}
    flow.resume()
    flow.send(10, end="completed")
    assert len(flow.started) == 6011


@pytest.mark.parametrize(("later_s", "paused"), [(53, True), (55, False)])
def test_the_minute_slides(later_s, paused):
    flow = Flow()
    flow.send(6000, end="completed")  # takes 6 s
    flow.after(later_s)
    flow.send()
    assert flow.scheduler.paused == paused


def test_99_failures_do_not_pause_and_100_do_and_only_a_success_ends_the_streak():
    flow = Flow()
    flow.send(99, end="failed")
    flow.send(end="completed")
    flow.send(99, end="failed")
    flow.send(end="cancelled")
    flow.restart()
    assert not flow.scheduler.paused
    flow.send(end="failed")
    assert flow.scheduler.paused and flow.hits == {"failures_in_a_row": 1}


def test_a_resume_that_came_while_the_actor_was_down_starts_the_counters_afresh():
    flow = Flow()
    flow.send(99, end="failed")
    flow.pause()
    flow.restart(paused_since=None)
    flow.send(end="failed")
    assert not flow.scheduler.paused


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled", "dropped", "waiting", "paused", None])
def test_the_17th_run_waits_until_a_run_ends_or_parks_in_any_way(status):
    flow = Flow()
    flow.send(18)
    assert flow.started == list(range(16)) and flow.hits == {"concurrent_runs": 2}
    flow.leave(3, status)
    assert flow.started == list(range(17))


def test_the_1001st_waiting_run_pushes_out_the_oldest():
    flow = Flow()
    flow.send(1016)
    assert not flow.dropped
    assert flow.send() is None and flow.dropped == {16: "waiting_runs"}


@pytest.mark.parametrize("why", ["paused", "stopped", "rejects"])
def test_the_1001st_is_refused_instead_when_the_flow_is_held_or_rejects(why):
    flow = Flow(rejects=why == "rejects")
    flow.send(16)
    flow.scheduler.paused, flow.scheduler.stopped = why == "paused", why == "stopped"
    assert flow.send(1000) is None
    assert flow.send() == "waiting_runs" and flow.hits["waiting_runs"] == 1 and not flow.dropped


def test_past_100000_waiting_in_all_outside_input_is_refused_and_inside_messages_are_dropped():
    flow = Flow()
    flow.scheduler.waiting_elsewhere = 99_999
    assert flow.send(17) is None
    assert flow.send() == "backlog"
    flow.send(inside=True)
    assert flow.dropped == {17: "backlog"}


def test_a_message_expires_after_5_minutes_of_which_a_pause_is_no_part_but_a_stop_is():
    flow = Flow()
    flow.send(17)
    flow.after(100)
    flow.pause()
    flow.restart(3600, paused_since=flow.now)
    flow.scheduler.stopped = True
    flow.resume()
    flow.after(199.9)
    assert not flow.dropped and flow.scheduler.wake_at == pytest.approx(flow.now + 0.1, abs=0.01)
    flow.after(0.2)
    assert flow.dropped == {16: "max_age"}


def test_rate_spaces_the_starts_and_waiting_for_it_ages_nothing_even_across_a_restart():
    flow = Flow(interval_s=3600)
    flow.send(3, end="completed")
    flow.after(3000)
    flow.restart(10)
    flow.after(589)
    assert flow.started == [0]
    flow.after(1)
    assert flow.started == [0, 1]
    flow.drain()
    assert flow.started == [0, 1, 2]


def test_an_outage_ages_the_messages_of_a_flow_with_a_rate():
    flow = Flow(interval_s=1)
    flow.send(3, end="completed")
    flow.restart(302)
    assert flow.dropped == {1: "max_age", 2: "max_age"}


def test_held_work_above_the_rate_is_paced_but_a_loop_behind_it_is_still_caught():
    flow = Flow(runs_per_minute=10)
    flow.pause()
    flow.send(100)
    flow.resume()
    flow.finish()
    flow.send(9)
    assert len(flow.started) == 10 and not flow.tripped
    flow.send()
    assert flow.scheduler.paused
    flow.resume()
    flow.drain()
    assert flow.started == list(range(110)) and flow.tripped == {"runs_per_minute": 1}


@pytest.mark.parametrize("chains", [1, 20, 100])
def test_a_loop_that_is_resumed_unmended_pauses_again(chains):
    flow = Flow(runs_per_minute=30)
    flow.pause()
    flow.send(chains)
    flow.resume()
    while flow.scheduler.running:
        flow.send()
        flow.leave(min(flow.scheduler.running))
    assert flow.scheduler.paused and len(flow.started) == 30


def live_for(flow, minutes, each_minute=0, loops=False):
    """Runs end at once. If it loops, each sends the next message."""
    for second in range(minutes * 60):
        flow.after(1)
        flow.send(each_minute * (second + 1) // 60 - each_minute * second // 60)
        while flow.scheduler.running:
            flow.send(loops)
            flow.leave(min(flow.scheduler.running))


@pytest.mark.parametrize(("limit", "chains"), [(10, 1), (10, 100), (300, 1), (300, 40)])
def test_under_overflow_wait_a_loop_pauses_after_5_minutes_at_the_limit(limit, chains):
    flow = Flow(overflow="wait", runs_per_minute=limit)
    flow.send(chains)
    live_for(flow, 2, loops=True)
    flow.restart()
    live_for(flow, 2, loops=True)
    assert not flow.scheduler.paused
    live_for(flow, 2, loops=True)
    assert flow.scheduler.paused and flow.tripped == {"runs_per_minute": 1}


@pytest.mark.parametrize("each_minute", [0, 30, 70])
def test_under_overflow_wait_a_burst_of_any_size_is_only_slowed(each_minute):
    flow = Flow(overflow="wait", runs_per_minute=100, waiting_runs=5, max_age=10)
    flow.send(1000)
    live_for(flow, 40, each_minute)
    assert not flow.tripped and not flow.dropped and flow.started[:1000] == list(range(1000))


def test_under_overflow_wait_only_a_stop_or_the_hosts_own_outage_ages_a_message():
    flow = Flow(overflow="wait", concurrent_runs=1)
    flow.send(2)
    for _ in range(100):
        flow.after(flow.scheduler.wake_at - flow.now)
    flow.scheduler.stopped = True
    flow.decide()
    flow.after(299)
    assert not flow.dropped
    flow.after(2)
    assert flow.dropped == {1: "max_age"}

    for outage_s, dropped in [(60, {}), (400, {1: "max_age"})]:
        flow = Flow(overflow="wait", concurrent_runs=1)
        flow.send(2)
        for _ in range(100):
            flow.after(flow.scheduler.wake_at - flow.now)
        flow.restart(outage_s)
        assert flow.dropped == dropped


@pytest.mark.parametrize("started", [False, True])
def test_bulk_work_obeys_the_limit_and_neither_pushes_out_nor_pauses_new_input(started):
    flow = Flow(runs_per_minute=100, waiting_runs=5, max_age=30)
    flow.send(400, started=started, replayed=True)
    for minute in range(1, 15):
        live_for(flow, 1, each_minute=60)
        assert len(flow.started) <= 100 * (minute + 1)
    assert not flow.tripped and not flow.dropped and len(flow.started) == len(flow.tickets)


def test_replays_do_not_expire_behind_each_other():
    flow = Flow(concurrent_runs=1)
    flow.send(3, replayed=True)
    flow.after(1000)
    assert not flow.dropped


def test_a_retried_run_gets_back_its_place_in_line_for_its_key():
    flow = Flow()
    flow.send(3, key="a")
    flow.scheduler.stopped = True
    flow.leave(0, "cancelled")
    flow.scheduler.arrive(flow.tickets[0]._replace(started=True, replayed=True), flow.now)
    flow.scheduler.stopped = False
    flow.decide()
    flow.finish()
    assert flow.started == [0, 0, 1, 2]


def test_a_key_is_held_while_its_run_is_parked():
    flow = Flow()
    for key in "aab":
        flow.send(key=key)
    flow.leave(0, "waiting")
    assert flow.started == [0, 2]
    flow.leave(0, "cancelled")
    assert flow.started == [0, 2, 1]


def test_a_root_flow_never_pauses_and_only_its_inside_messages_are_slowed():
    flow = Flow(root=True)
    flow.scheduler.waiting_elsewhere = 100_000
    flow.send(100)
    assert len(flow.started) == 100
    flow.finish("failed")
    flow.send(7100, end="completed", inside=True)
    assert len(flow.started) == 6100 and flow.scheduler.queue.waiting == 1100
    flow.send()
    assert flow.started[-1] == 7200 and set(flow.tripped) == {"failures_in_a_row", "runs_per_minute"}
    flow.drain()
    assert len(flow.started) == 7201 and not flow.dropped


def test_the_breaker_opens_at_10_failures_and_probes_once_after_30_s_then_60():
    breaker, limits = Breaker(), Limits()

    def note(now, failed, probe=False):
        breaker.note(now, failed=failed, probe=probe, limit=limits.breaker_failures, pause_s=limits.breaker_pause)

    for failed in [True] * 9 + [False] + [True] * 9 + [None]:
        note(0, failed)
    assert breaker.admit(0, 5)
    note(0, True)
    note(1, False)  # left before it opened
    assert [breaker.admit(now, 5) for now in (29.9, 30, 30)] == [False, True, False]
    note(30, True, probe=True)
    assert [breaker.admit(now, 5) for now in (89.9, 90, 95, 96)] == [False, True, False, True]
    note(96, False, probe=True)
    assert breaker.admit(96, 5) and breaker.admit(96, 5)
    assert [code for code in (400, 404, 408, 429, 500) if counts_as_failure("http_status", code)] == [408, 429, 500]


def test_512_steps_pass_and_the_513th_is_fatal():
    assert FakeWorld([{"set": {"a": 1}}] * 512).finish().status == "completed"
    world = FakeWorld([{"set": {"a": 1}}] * 513)
    assert world.finish().error["code"] == "step_limit" and world.hits == ["steps_per_run"]


def test_a_call_is_attempted_5_times_at_most():
    world = FakeWorld([{"http": {"url": "http://partner.test/503", "retry": 9}}])
    assert world.finish().status == "failed" and len(world.calls) == 5 and world.hits == ["call_attempts"]


def test_locked_limits_can_only_be_tightened():
    own = Limits(concurrent_runs=17, waiting_runs=5, breaker_pause=1)
    locked, free = (load_settings(f"lock_limits: {lock}").limits_of(own) for lock in ("true", "false"))
    assert (locked.concurrent_runs, locked.waiting_runs, locked.breaker_pause) == (16, 5, 30)
    assert (free.concurrent_runs, free.waiting_runs, free.breaker_pause) == (17, 5, 1)


SEND = st.tuples(st.just("send"), st.tuples(st.integers(1, 5), st.sampled_from([None, "a", "b"]), st.booleans()))
MOVES = st.one_of(
    SEND,
    st.tuples(st.just("leave"), st.sampled_from(["completed", "failed", "cancelled", "waiting"])),
    st.tuples(st.just("after"), st.sampled_from([0.5, 20, 61, 301])),
    st.tuples(st.sampled_from(["wake", "pause", "resume", "stop", "lift"]), st.none()),
)


@seed(1)
@settings(deadline=None, max_examples=200, database=None)
@given(st.lists(MOVES, min_size=10, max_size=50), st.booleans(), st.sampled_from([None, 2]), st.booleans())
def test_whatever_happens_no_message_vanishes_and_slots_keys_and_order_hold(moves, root, interval_s, rejects):
    limits = {"runs_per_minute": 4, "failures_in_a_row": 3, "concurrent_runs": 2, "waiting_runs": 9, "backlog": 12}
    flow = Flow(root, interval_s, rejects, **limits)
    scheduler, parked, ended = flow.scheduler, [], []

    def wake():
        while parked:
            scheduler.arrive(flow.tickets[parked.pop()]._replace(started=True), flow.now)

    def check():
        queued, begun = [ticket.run for ticket in scheduler.queue.tickets()], set(flow.started)
        assert sorted([*queued, *scheduler.running, *parked, *ended, *flow.dropped]) == list(flow.tickets)
        assert scheduler.queue.waiting == len(set(queued) - begun) and not begun & set(flow.dropped)
        assert root or (len(scheduler.running) <= 2 and scheduler.queue.waiting <= 9)
        for key in "ab":
            order = [run for run in dict.fromkeys(flow.started) if flow.tickets[run].key == key]
            assert order == sorted(order) and set(order[:-1]) <= set(ended)

    for move, how in moves:
        begun, trips = set(flow.started), flow.tripped["runs_per_minute"]
        if move == "send":
            flow.send(how[0], key=how[1], inside=how[2])
        elif move == "leave" and scheduler.running:
            (parked if how == "waiting" else ended).append(run := min(scheduler.running))
            flow.leave(run, how)
        elif move == "after":
            flow.after(how)
        elif move == "wake":
            wake()
        elif move == "pause":
            flow.pause()
        elif move == "resume" and scheduler.paused and not scheduler.stopped:
            flow.resume()
        elif move == "stop":
            scheduler.stopped = True
        elif move == "lift" and scheduler.stopped:
            scheduler.stopped = False
            scheduler.release(flow.now)
        if scheduler.stopped or (scheduler.paused and trips == flow.tripped["runs_per_minute"]):
            flow.decide()
            assert set(flow.started) == begun
        flow.decide()
        check()

    # All that is left is held work: it drains, and never trips the rate guard.
    scheduler.stopped, trips = False, flow.tripped["runs_per_minute"]
    wake()
    flow.resume()
    for _ in range(1000):
        if scheduler.running:
            ended.append(min(scheduler.running))
            flow.leave(ended[-1])
        elif scheduler.queue.waiting:
            flow.after(scheduler.wake_at - flow.now)
        else:
            break
        check()
    assert len(ended) + len(flow.dropped) == len(flow.tickets) and flow.tripped["runs_per_minute"] == trips


def test_a_probe_that_was_asked_for_goes_out_though_the_clock_is_set_back():
    breaker = Breaker(failures=3, openings=1, probe_at=5030)
    breaker.ask_for_probe(5000)
    assert [breaker.judge(now, 10, None, 30)[0] for now in (1400, 1401)] == ["probe", "probing"]
