"""The worker pool: it hands leases to workers, passes their reports to the writer, and replaces them."""

import os
import selectors
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..base import clock
from ..base.actor import Actor, Mailbox, log
from ..base.socket_inbox import SocketInbox
from ..base.tuning import PreemptsUnlessBusy
from ..state.context import HostContext
from ..state.messages import (
    Answer,
    AskCalls,
    BreakerNote,
    BreakerQuestion,
    Breakers,
    ConnectionQuestion,
    Drain,
    FunctionCall,
    Halt,
    HaltAll,
    Job,
    Kept,
    Lease,
    Permit,
    PoolMessage,
    Recall,
    Reclaimed,
    Reload,
    ToRun,
)
from ..transitions.runs import leases
from ..transitions.steps import dispatch
from ..worker.frames import BUSY_S, is_well_formed
from .function_calls import FunctionCalls, Held
from .lease_queue import LeaseQueue
from .process import Role, WorkerProcess
from .sizing import Cores, Sizing

_ANSWER_S, _SERVING_S = 0.001, 0.003
_FAILED_START_REST_S = 1


class Pool(Actor[PoolMessage]):
    def __init__(
        self,
        mailbox: Mailbox[PoolMessage],
        on_crash: Callable[[BaseException], None],
        host: HostContext,
        shared: tuple[int, int],
    ) -> None:
        """`shared` is how many shared workers there are at rest, and how many at most."""
        super().__init__(mailbox, on_crash)
        self._host = host
        self._workers: list[WorkerProcess] = []
        self._leases = LeaseQueue(self._workers)
        self._functions = FunctionCalls(host, self._workers, self._tell)
        self._sizing, self._cores = Sizing(self._workers, *shared), Cores()
        self._jobs: list[Job] = []
        self._spawn_at = 0.0
        self._reclaimed = False
        self.preemption = PreemptsUnlessBusy()
        self._drain: tuple[float, Callable[[], None]] | None = None
        host.flags.workers, host.flags.suspended = self._workers, self._leases.suspended

    def _create_actor_inbox(self) -> Any:  # type: ignore[override]
        self._inbox = SocketInbox(self)
        return self._inbox

    def begin(self) -> None:
        self._host.mail.writer.post(
            Job(leases.give_back_all, (), lambda *_: self.mailbox.post(Reclaimed(self)), alone=True)
        )

    def handle(self, messages: list[PoolMessage]) -> None:
        self._read_all(self._inbox.take_readable())
        for message in messages:
            self._receive(message)
        now = clock.monotonic()
        self._enforce_deadlines(now)
        if self._drain:
            self._wind_down(now, *self._drain)
        else:
            if self._functions.has_waiting:
                self._serve_quick_functions(now + _SERVING_S)
            useful = self._useful_shared(now)
            wanted = self._sizing.shared_wanted(now, useful, has_work=self._leases.has_shared_work)
            self._start_workers(now, wanted)  # first, so that no lease goes to a silent one
            self._leases.dispatch(now, useful)
            solo = self._leases.for_solo.wanted(self._host.catalog.settings.engine.solo_workers)
            self._start_workers(now, solo + self._functions.dispatch(now))
        self._write()
        jobs, self._jobs = self._jobs, []
        self._host.mail.writer.post_all(jobs)
        self.deadline = self._next_deadline(now)

    def abandon(self, messages: list[PoolMessage]) -> None:
        self.end()
        # Only a run that had reached a worker spends an attempt, or a few crashes in a row would fail them all.
        lost = [Job(leases.take_over, lease) for lease in self._leases.holders]
        self._host.mail.writer.post_all([*self._jobs, *lost])
        self.mailbox.post_all([message for message in messages if isinstance(message, Drain)])

    def end(self) -> None:
        while self._workers:
            worker = self._workers.pop()
            worker.kill()
            worker.close()
        self._inbox.close()

    # Messages from the host

    def _receive(self, message: PoolMessage) -> None:
        if isinstance(message, Lease):
            if self._reclaimed:
                self._add(message)
        elif isinstance(message, FunctionCall):
            if (message.run, message.token) in self._leases.holders:
                self._functions.add(message)
        elif isinstance(message, Kept):
            if (lease := self._leases.unkept.pop(message[:2], None)) and message.kept:
                self._leases.add(lease)
            elif lease:
                self._jobs.append(Job(leases.give_back, message[:2]))
        elif isinstance(message, Permit):
            self._permit(message.flow)
        elif isinstance(message, Reclaimed):
            self._reclaimed = self._reclaimed or message.asked_by is self
        elif isinstance(message, ToRun):
            self._tell(message)
        elif isinstance(message, AskCalls):
            self._ask_calls(message)
        elif isinstance(message, Halt):
            self._halt(message)
        elif isinstance(message, Recall):
            self._recall(*message)
        elif isinstance(message, HaltAll):
            for held in self._leases.holders:
                self._halt(Halt(*held))
        elif isinstance(message, Breakers):
            self._tell_all("breakers", message.flow, self._host.flags.breakers[message.flow])
        elif isinstance(message, Reload):
            for worker in self._workers:
                worker.outdated = worker.role == "functions" and worker.ready
                self._configure(worker)
        else:
            self._drain = (clock.monotonic() + message.grace_s, message.done)
            self._tell_all("drain")
            for held in self._leases.holders:
                self._functions.bar(held)

    def _tell(self, message: ToRun) -> None:
        if worker := self._leases.holders.get((message.run, message.token)):
            worker.send(*message.frame)

    def _tell_all(self, *frame: Any) -> None:
        for worker in self._workers:
            if worker.role != "functions":
                worker.send(*frame)

    def _add(self, lease: Lease) -> None:
        if not lease.log:
            return self._leases.add(lease)
        run, token, post = lease.run, lease.token, self.mailbox.post
        self._leases.unkept[run, token] = lease
        return lease.log.once_kept(True, lambda kept, _: post(Kept(run, token, bool(kept))), patient=True)

    def _permit(self, flow: str) -> None:
        self._tell_all("permit", flow, self._host.cluster.permits.get(flow))

    def _ask_calls(self, question: AskCalls) -> None:
        if worker := self._leases.holders.get((question.run, question.token)):
            worker.asked.append(question.answer)
            worker.send("calls", question.run, question.token)
        else:
            question.answer.set_result([])

    def _halt(self, halt: Halt) -> None:
        if worker := self._leases.holders.get(halt):
            worker.send("halt", *halt)
            self._end_functions(halt)
        else:
            self._leases.withdraw(halt)

    def _recall(self, run: str, token: int) -> None:
        if worker := self._leases.holders.get((run, token)):
            worker.send("halt", run, token)
            self._functions.bar((run, token))
        elif self._leases.withdraw(Halt(run, token)):
            self._jobs.append(Job(leases.give_back, (run, token)))

    def _configure(self, worker: WorkerProcess) -> None:
        host = self._host
        settings = host.catalog.settings
        worker.send(
            "configure",
            host.store.seed,
            settings.engine.lease,
            host.flags.stop_flag_path,
            host.flags.metered,
            settings.written,
            os.fsencode(host.workspace),
        )
        if worker.role == "functions":
            return
        for flow, states in list(host.flags.breakers.items()):
            worker.send("breakers", flow, states)
        for flow, until in list(host.cluster.permits.items()):
            worker.send("permit", flow, until)

    # Frames from the workers

    def _serve_quick_functions(self, until: float) -> None:
        """Lends each process again as soon as it answers. A whole turn for each call would cost more than the call."""
        while (lent := self._functions.assign()) and clock.monotonic() < until:
            for process in lent:
                process.write()
            self._read_all(self._inbox.readable_within(_ANSWER_S))

    def _read_all(self, readable: list[WorkerProcess]) -> None:
        for worker in readable:
            if worker in self._workers:
                self._read(worker)

    def _read(self, worker: WorkerProcess) -> None:
        try:
            self._take_frames(worker)
        except BlockingIOError:
            pass
        except EOFError:
            self._lose(worker, "exited")
        except Exception:  # it must cost only its worker
            log.exception("worker %d sent a frame that cannot be read", worker.pid)
            self._lose(worker, "garbled")

    def _take_frames(self, worker: WorkerProcess) -> None:
        for frame in worker.read():
            if not is_well_formed(frame):
                raise ValueError("a frame of no known shape")
            kind, *arguments = frame
            if kind == "report":
                self._report(worker, *arguments)
            elif kind == "answer":
                self._functions.answered(worker, *arguments)
            elif kind in ("effect", "function", "breaker_admits", "breaker_note", "connection"):
                self._request(worker, kind, *arguments)
            elif kind == "loaded":
                self._functions.loaded(worker, *arguments)
            elif kind == "suspended":
                worker.check_holds(*arguments)
                self._leases.suspended[arguments[0]] = (arguments[1], worker)
            elif kind == "expired" and self._leases.suspended.get(arguments[0]) == (arguments[1], worker):
                del self._leases.suspended[arguments[0]]
            elif kind == "calls":
                worker.asked.popleft().set_result(arguments[0])
            elif kind == "beat":
                worker.saturated, worker.short_of_descriptors = arguments
            elif kind == "busy":
                worker.busy_until = worker.heard_at + BUSY_S
            elif kind == "ready":
                worker.ready = True
                if worker.role == "functions":
                    self._functions.ready(worker)

    def _report(self, worker: WorkerProcess, run: str, token: int, request: int, progress: Any, outcome: Any) -> None:
        worker.check_holds(run, token)
        died = outcome and outcome[0] == "halted" and (run, token) in self._functions.died
        if outcome:
            worker.leases.remove((run, token))
            self._release((run, token))
        answer: Answer = partial(_answer, self._host, run, token, request)
        answer = self._once_kept(run, token, answer) if request else answer
        self._jobs.append(Job(leases.report, (run, token, progress, None if died else outcome), answer))
        if died:
            self._jobs.append(Job(leases.take_over, (run, token)))

    def _release(self, held: Held) -> None:
        if self._functions.has_calls_of(held):
            self._end_functions(held)
        self._functions.release(held)
        self._leases.release(*held)

    def _end_functions(self, held: Held) -> None:
        self._functions.bar(held)
        if process := self._functions.serving.get(held):
            self._end(process)

    def _once_kept(self, run: str, token: int, answer: Answer) -> Answer:
        log = self._leases.logs.get((run, token))
        return log.gated(answer, patient=True) if log else answer

    def _request(self, worker: WorkerProcess, kind: str, run: str, token: int, request: int, *arguments: Any) -> None:
        worker.check_holds(run, token)
        if kind == "effect":
            progress, effect = arguments
            answer = partial(_answer, self._host, run, token, request)
            job = self._host.cluster.gate(run, token, progress, effect, self._once_kept(run, token, answer))
            job = job or Job(dispatch.perform, (run, token, progress, effect), partial(answer, undone=progress))
            job.answer = job.answer and self._once_kept(run, token, job.answer)
            self._jobs.append(job)
        elif kind == "function":
            progress, *facts = arguments
            call = FunctionCall(run, token, request, *facts)
            if progress is None:
                self._functions.add(call)
            else:
                go_on = self._once_kept(run, token, partial(_call_if_accepted, self._host, call))
                self._jobs.append(Job(leases.report, (run, token, progress), go_on))
        elif kind == "connection":
            self._host.mail.connections.post(ConnectionQuestion((run, token, request), *arguments))
        else:
            flow, *facts = arguments
            message = BreakerQuestion if kind == "breaker_admits" else BreakerNote
            self._host.mail.flows[flow].post(message((run, token, request), *facts))

    def _write(self) -> None:
        for worker in self._workers:
            if worker.outgoing:
                worker.write()
            if worker.writing != bool(worker.outgoing):
                worker.writing = not worker.writing
                events = selectors.EVENT_READ | (selectors.EVENT_WRITE if worker.writing else 0)
                self._inbox.selector.modify(worker.socket, events, worker)

    # Lives of the workers

    def _useful_shared(self, now: float) -> int:
        """How many can work at once, besides those that are hindered."""
        return max(self._cores.for_workers(now), self._sizing.fewest_shared)

    def _new_worker(self, role: Role) -> WorkerProcess:
        return WorkerProcess(self._host.workspace, role)

    def _start_workers(self, now: float, wanted: list[Role]) -> None:
        for role in wanted if now >= self._spawn_at else ():
            try:
                worker = self._new_worker(role)
            except OSError as error:
                log.error("a worker could not be started: %s", error)
                self._spawn_at = now + _FAILED_START_REST_S
                return
            self._workers.append(worker)
            self._inbox.selector.register(worker.socket, selectors.EVENT_READ, worker)
            self._configure(worker)

    def _enforce_deadlines(self, now: float) -> None:
        for worker in self._functions.overdue(now) if self._functions.serving else ():
            self._host.timings.worker_restarts.labels("timeout").inc()
            self._end(worker)
        lease_s = self._host.catalog.settings.engine.lease
        while (expiries := self._sizing.expiries(lease_s)) and min(expiries.values()) <= now:
            worker = next(worker for worker, expiry in expiries.items() if expiry <= now)
            if worker.leases or not worker.ready:
                self._lose(worker, "lease_expired")
            else:
                self._end(worker)

    def _next_deadline(self, now: float) -> float | None:
        times = self._functions.deadlines(now)
        times += self._sizing.expiries(self._host.catalog.settings.engine.lease).values()
        if self._drain or self._spawn_at > now:
            times += [at for at in (self._spawn_at, self._drain[0] if self._drain else 0) if at > now]
        return clock.now() + min(times) - clock.monotonic() if times else None

    def _lose(self, worker: WorkerProcess, cause: str) -> None:
        log.warning("worker %d is lost (%s), with %d runs", worker.pid, cause, len(worker.leases))
        self._host.timings.worker_restarts.labels(cause).inc()
        if not worker.ready:
            self._spawn_at = clock.monotonic() + _FAILED_START_REST_S
        self._end(worker, lost=True)

    def _end(self, worker: WorkerProcess, *, lost: bool = False) -> None:
        """If it was `lost`, that costs each of its runs an attempt."""
        worker.kill()
        with suppress(Exception):  # until the end of what it had sent: those steps must not happen again
            while True:
                self._take_frames(worker)
        self._workers.remove(worker)
        self._inbox.selector.unregister(worker.socket)
        worker.close()
        if worker.role == "functions":
            return self._functions.ended(worker, died=lost)
        self._leases.forget_suspended(worker)
        for held in worker.leases:
            take_back = leases.take_over if lost or held in self._functions.died else leases.give_back
            self._release(held)
            self._jobs.append(Job(take_back, held))
        return None

    def _wind_down(self, now: float, until: float, done: Callable[[], None]) -> None:
        if now >= until or not self._leases.holders:
            while self._workers:
                self._end(self._workers[0])
            done()


def _call_if_accepted(host: HostContext, call: FunctionCall, accepted: Any, error: Exception | None) -> None:
    if accepted:
        host.mail.pool.post(call)
    else:
        _answer(host, call.run, call.token, call.request, accepted, error)


def _answer(
    host: HostContext, run: str, token: int, request: int, result: Any, error: Exception | None, undone: Any = None
) -> None:
    if error:
        if undone:  # the records that came with an effect, whose steps must not happen again
            host.submit(leases.report, run, token, undone)
        host.submit(leases.engine_error, run, token, repr(error))
    if request:
        host.mail.pool.post(ToRun.reply(run, token, request, result, accepted=bool(result)))
