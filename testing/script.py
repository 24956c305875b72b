"""The world as a test scripts it: replies in place of calls, and a record of all that the runs sent."""

import asyncio
import base64
import io
import posixpath
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from typing import Any, BinaryIO, TypeVar

import httpx

from .. import step
from ..actors.worker.calls.functions import Functions
from ..actors.worker.calls.http import HttpCaller
from ..actors.worker.calls.http_connection import ReplyTooBig, Response
from ..actors.worker.calls.http_reply import read_headers
from ..actors.worker.calls.http_request import Headers, Hop
from ..actors.worker.calls.http_transport import Exchange, PooledTransport
from ..actors.worker.run_world import RunWorld
from ..actors.worker.service import Service
from ..engine.data.bodies import read_body, read_reply
from ..engine.data.errors import StepError, TransientError
from ..engine.data.values import Json, dump_json, pack, to_value, unpack
from ..engine.records.calls import NO_JSON, ClientCredentials, HttpCall
from ..engine.records.journal import Record, place_of
from ..engine.runtime.calls import Request
from ..engine.steps.python import overran
from ..engine.steps.send import RunFlow
from .cases import Case, Reply
from .decisions import decision_of

_TRANSIENT = ("action_failed", "timeout", "connection_failed", "circuit_open")
_FORM = "application/x-www-form-urlencoded"

T = TypeVar("T")


class Script:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.calls: list[dict[str, Json]] = []
        self.messages: list[dict[str, Json]] = []
        self.responses: dict[str, tuple[float, Json]] = {}
        """By run: when it first responded, and how."""
        self.faults: dict[str, None] = {}
        self.decisions: dict[tuple[str, str], Json] = {}
        """For each approval that was asked, by its run and position."""
        self._uses: Counter[int] = Counter()

    def find(self, fits: Callable[[Reply], bool]) -> Reply | None:
        """The first that fits and is not used up."""
        left = (reply for reply in self.case.replies if self._uses[id(reply)] != reply.times)
        return next(filter(fits, left), None)

    def take(self, fits: Callable[[Reply], bool], what: str) -> Reply:
        if (reply := self.find(fits)) is None:
            used_up = any(map(fits, self.case.replies))
            advice = "its replies are used up; add one, or 'times: any'" if used_up else "add one under 'replies'"
            raise self.fault(f"no reply is scripted for {what}; {advice}")
        self._uses[id(reply)] += 1
        return reply

    def fault(self, message: str) -> StepError:
        """Fails the test, even if the flow catches the step's failure."""
        self.faults[message] = None
        return StepError("unscripted", message)

    def unused(self) -> list[str]:
        return [
            f"the reply on line {reply.line} was " + (f"used {uses} of {reply.times} times" if uses else "never used")
            for reply in self.case.replies
            if (uses := self._uses[id(reply)]) < (reply.times or 0)
        ]


def _failure(written: dict[str, Json]) -> StepError:
    error = {"code": "action_failed", "message": "the test says that this step fails"} | written
    kind = TransientError if error.pop("retry", error["code"] in _TRANSIENT) else StepError
    failure = kind(str(error["code"]), str(error["message"]))
    failure.error |= {name: fact for name, fact in error.items() if name not in ("code", "message", "step")}
    return failure


def _response(reply: Reply) -> Response:
    headers, body = {name.lower(): value for name, value in reply.headers.items()}, reply.body
    usual_type = "text/plain" if isinstance(body, str) else "application/json"
    if "json" in headers.setdefault("content-type", usual_type) and body != "":
        content = _encoded(dump_json(body), headers)
    elif isinstance(body, dict) and body.keys() == {"base64"}:
        content = base64.b64decode(body["base64"])
    else:
        content = _encoded(body if isinstance(body, str) else dump_json(body), headers)
    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    return reply.status, raw, content


def _encoded(text: str, headers: dict[str, str]) -> bytes:
    """In the charset that the reply names, by which it will be read."""
    charset = httpx.Response(200, headers=[(b"content-type", headers["content-type"].encode())]).charset_encoding
    try:
        return text.encode(charset or "utf-8")
    except (LookupError, UnicodeError):
        return text.encode()


def _describe(hop: Hop, sent: Headers) -> dict[str, Json]:
    url, headers = hop.address.url, read_headers([*sent.values()])
    facts = {
        "method": hop.method,
        "url": str(url),
        "path": url.path,
        "query": read_body(hop.query.encode(), _FORM) or {},
        "headers": headers,
    }
    if content := hop.content:
        label = headers.get("content-type", "")
        if label.startswith(_FORM):
            return facts | {"form": read_body(content, label)}
        return facts | {"json" if "json" in label else "body": read_reply(content, label)}
    return facts


def _asks_for(pattern: str | None, call: dict[str, Json]) -> bool:
    """`POST /orders/*`, `/orders/*` or a whole URL."""
    method, _, place = (pattern or "").strip().rpartition(" ")
    return method.strip().upper() in ("", call["method"]) and any(
        fnmatchcase(call[part], place) for part in ("path", "url")
    )


class _NoFolder:
    """Stands in for a folder: each of its files is empty, and what is written is forgotten."""

    def __init__(self, name: str) -> None:
        self._name = name

    def open(self, path: str) -> BinaryIO:
        if posixpath.normpath(path).partition("/")[0] == "..":
            raise StepError("outside_folder", f"'{path[:200]}' is not inside the folder '{self._name}'")
        return io.BytesIO()

    def replacing(self, path: str) -> AbstractContextManager[BinaryIO]:
        return self.open(path)


def _keep_from_folders(call: HttpCall) -> None:
    real_open, real_folder = call.open, call.folder

    def folder(name: str) -> _NoFolder:
        real_folder(name)  # only checks that the settings have it
        return _NoFolder(name)

    def open_data(data: Json) -> Any:
        match data:
            case {"folder": str(name), "path": str(path)}:
                return folder(name).open(path)
        return real_open(data)

    call.open, call.folder = open_data, folder


class _ScriptedTransport(PooledTransport):
    """Beneath the real caller, so that redirects, auth, `ok` and timeouts are the real ones."""

    def __init__(self, script: Script, flow: str, call: HttpCall) -> None:
        super().__init__()
        self._script, self._flow, self._call = script, flow, call

    async def blocking(self, work: Callable[[], T]) -> T:
        return work()

    async def send(self, hop: Hop, headers: Headers, exchange: Exchange) -> Response:
        script, call, url, exchange.status = self._script, self._call, hop.address.url, 0
        self.egress.check_name(url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80))
        exchange.checkpoint()
        made = {"step": call.step, "flow": self._flow} | _describe(hop, headers)
        if hop.upload:
            made |= {"multipart": call.multipart} if call.bytes is NO_JSON else {"bytes": call.bytes}
        if exchange.download:
            made["save_to"] = call.save_to
        for_token = isinstance(call.auth, ClientCredentials) and "grant_type" in made.get("form", ())

        def fits(reply: Reply) -> bool:
            return (reply.step == call.step and not for_token) or _asks_for(reply.http, made)

        if for_token and not script.find(fits):
            return _response(Reply(step=call.step, body={"access_token": "test-token"}))
        script.calls.append(made)
        reply = script.take(fits, f"{hop.method} {url} (the step {call.step} of {self._flow})")
        if reply.model_fields_set & {"result", "real"}:
            raise script.fault(f"the reply on line {reply.line} answers an http step, so give it a status or a body")
        await asyncio.sleep(reply.after)
        if reply.error == {"code": "timeout"}:
            await asyncio.Event().wait()
        if reply.error:
            raise _failure({"code": "connection_failed"} | reply.error)
        if len((response := _response(reply))[2]) > call.max_response:
            raise ReplyTooBig("the scripted reply is too big")
        return response


class ScriptedWorld(RunWorld):
    def __init__(self, script: Script, service: Service, run: str, token: int, flow: str) -> None:
        super().__init__(service, run, token, flow)
        self._script, self._run_id = script, run

    def secret(self, name: str) -> str | None:
        return self._script.case.secrets.get(name, f"secret-{name}")

    def all_secrets(self) -> set[str]:
        return set(filter(None, self._script.case.secrets.values()))

    async def ask_connection(self, name: str, question: str, *arguments: Json) -> Json:
        return 0 if question == "turn" else ["test-token", 0]

    async def http(self, call: HttpCall) -> Json:
        _keep_from_folders(call)
        caller = HttpCaller(_ScriptedTransport(self._script, self._flow, call))
        caller.egress = self._shared.http.egress
        return await caller.call(call, self.checkpoint)

    async def call(self, request: Request) -> Json:
        if request.kind == "http":
            return await super().call(request)
        script, value, function = self._script, request.value, request.kind == "python" and request.value["call"]
        made = {"python": function, "args": value["args"]} if function else {"kind": request.kind, "request": value}
        script.calls.append({"step": request.step, "flow": self._flow} | made)
        reply = script.take(
            lambda reply: reply.step == request.step or reply.python == function,
            f"{function or request.kind} (the step {request.step} of {self._flow})",
        )
        if reply.after >= request.timeout_s or reply.error == {"code": "timeout"}:
            await asyncio.sleep(request.timeout_s)
            raise overran(function or request.kind, request.timeout_s)
        if reply.real and request.kind == "sql":  # its drivers connect by themselves, so the write would be real
            raise self._script.fault(f"line {reply.line}: a test reaches no database, so give this step a result")
        await asyncio.sleep(reply.after)
        return await super().call(request) if reply.real else self._result(reply)

    async def function(self, name: str, args: dict[str, Json], request: Request) -> Json:
        functions = Functions(self.workspace)
        return functions.call(functions.load(name), to_value(args), step.Context(*self.context_of(request)))

    def _result(self, reply: Reply) -> Json:
        if reply.model_fields_set & {"status", "headers", "body", "real"}:
            raise self._script.fault(f"the reply on line {reply.line} is for a step that needs a result or an error")
        if reply.error:
            raise _failure(reply.error)
        return reply.result

    async def transact(
        self, effect: str, record: Record, step: str, arguments: dict[str, Json], cost: int | None
    ) -> Json:
        def fits(reply: Reply) -> bool:
            return reply.step == step

        if decision := self._script.decisions.pop((self.run, record.position), None):
            result = self._journaled(record, decision, cost)
        elif effect not in _SCRIPTABLE or not self._script.find(fits):
            result = await super().transact(effect, record, step, arguments, cost)
        elif effect == "send":  # the scripted result stands for the children, so none is started
            result = self._journaled(record, {"sent": len(arguments["items"]), "dropped": 0, "runs": []}, cost)
        elif effect == "ask_approval":
            reply = self._script.take(fits, f"the step {step}")
            try:
                self._script.decisions[self.run, record.position] = decision_of(self._result(reply), arguments)
            except ValueError as error:
                raise self._script.fault(f"the reply on line {reply.line} is no possible decision: {error}") from None
            result = self._journaled(record, {"id": "", "deadline": None, "reminders": []}, cost)
        elif effect == "feed":
            result = self._journaled(record, {"sent": arguments["total"], "dropped": 0}, cost)
        else:
            assert self.execution
            written = self.execution.flow.by_place[place_of(record.position)]
            result = self._result(self._script.take(fits, f"the step {step}"))
            if isinstance(written, RunFlow):
                return result if written.run_flow.each else [result]
            result = self._journaled(record, result if effect == "take_signal" else {"output": result}, cost)
        if effect == "respond":
            self._script.responses.setdefault(self._run_id, (self.now(), arguments["answer"]))
        self._script.messages += [{"step": step, "flow": self._flow} | sent for sent in _messages(effect, arguments)]
        return result

    def _journaled(self, record: Record, value: Json, cost: int | None) -> Json:
        record = record._replace(value=value)
        self.append(record, pack(record), urgent=True, cost=cost or 0)
        return value


_SCRIPTABLE = ("send", "child_outputs", "feed", "feed_result", "take_signal", "memory", "lookup", "ask_approval")


def _messages(effect: str, given: dict[str, Any]) -> list[dict[str, Json]]:
    if effect == "send" and "event" in given:
        return [{"emit": given["event"], "data": item} for item in given["items"]]
    if effect == "send":
        return [{"run_flow": given["flow"], "input": item} for item in given["items"]]
    if effect == "feed":
        return [{"run_flow": given["flow"], "input": item} for chunk in given["chunks"] for item, _ in unpack(chunk)]
    if effect == "command":
        return [{"command": given["name"]} | {name: given[name] for name in ("device", "data", "kind", "topic")}]
    if effect == "publish":
        return [{"publish": given["topic"]} | {name: given[name] for name in ("topic", "payload", "qos", "retain")}]
    if effect == "ask_approval":
        return [{"approval": given["text"], "to": given["to"], "choices": given["choices"]}]
    if effect == "store":
        return [{"store": given["values"], "device": given["device"]}]
    return [{"notify": given["text"], "to": given["to"]}] if effect == "notify" else []
