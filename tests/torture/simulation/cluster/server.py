"""As much of a NATS server as Fuseway uses. `test_bus_contract.py` holds it to a real one."""

import json
import re
from base64 import b64encode
from functools import cache

_TIME = "2030-01-01T00:00:00Z"
_EXPECTED, _ID = "Nats-Expected-Last-Subject-Sequence", "Nats-Msg-Id"
_NS = 1e9


@cache
def matches(pattern, subject):
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", "[^.]+").replace(">", ".+"), subject))


def header_bytes(headers):
    return "".join(["NATS/1.0\r\n", *(f"{name}: {value}\r\n" for name, value in headers.items()), "\r\n"]).encode()


def _error(code, number, description):
    return {"error": {"code": code, "err_code": number, "description": description}}


class Stream:
    def __init__(self, config):
        self.config, self.last_seq = config, 0
        self.messages, self.consumers, self._ids = {}, {}, {}
        """A message is its subject, data and headers, by its sequence."""

    def under(self, pattern):
        return [seq for seq, (subject, _, _) in self.messages.items() if matches(pattern, subject)]

    def last(self, pattern):
        return next((seq for seq in reversed(self.messages) if matches(pattern, self.messages[seq][0])), 0)

    def unexpected(self, subject, headers):
        if _EXPECTED in headers and int(headers[_EXPECTED]) != (last := self.last(subject)):
            return _error(400, 10071, f"wrong last sequence: {last}")
        return None

    def duplicate(self, headers, now):
        seq, until = self._ids.get(headers.get(_ID), (0, 0))
        return {"stream": self.config["name"], "seq": seq, "duplicate": True} if now < until else None

    def store(self, subject, data, headers, now):
        self.last_seq += 1
        self.messages[self.last_seq] = (subject, data, headers)
        if _ID in headers:
            self._ids[headers[_ID]] = (self.last_seq, now + (self.config.get("duplicate_window") or 120 * _NS) / _NS)
        if (most := 1 if headers.get("Nats-Rollup") else self.config.get("max_msgs_per_subject", 0)) > 0:
            self.remove(self.under(subject)[:-most])
        return {"stream": self.config["name"], "seq": self.last_seq}

    def remove(self, seqs):
        for seq in seqs:
            self.messages.pop(seq, None)

    def info(self):
        state = {"messages": len(self.messages), "bytes": sum(len(data) for _, data, _ in self.messages.values())}
        state |= {"first_seq": min(self.messages, default=0), "last_seq": self.last_seq}
        return {
            "config": {"retention": "limits"} | self.config,
            "state": state | {"consumer_count": len(self.consumers)},
        }


class Consumer:
    """A durable pull consumer of a work queue."""

    def __init__(self, server, stream, config):
        self._server, self._stream, self._config = server, stream, config
        self._delivered = self._cursor = 0
        self._unacknowledged, self._pulls = {}, []

    def _fresh(self):
        return [seq for seq in self._stream.under(self._config["filter_subject"]) if seq > self._cursor]

    def info(self):
        names = {"name": self._config["name"], "stream_name": self._stream.config["name"], "config": self._config}
        numbers = {"num_ack_pending": len(self._unacknowledged), "num_pending": len(self._fresh())}
        delivered = {"consumer_seq": self._delivered, "stream_seq": self._cursor}
        return names | numbers | {"created": _TIME, "delivered": delivered}

    def pull(self, inbox, batch=1, expires=None, no_wait=False, **_):
        self._pulls.append(pull := [inbox, batch])
        self.deliver()
        if no_wait and not (expires and pull[1] == batch):
            self._end(pull, "404 No Messages" if pull[1] == batch else "408 Request Timeout")
        elif expires:
            self._server.later(expires / _NS, self._end, pull, "408 Request Timeout")

    def _end(self, pull, status):
        if pull in self._pulls:
            self._pulls.remove(pull)
            self._server.tell(pull[0], status)

    def deliver(self):
        server, wait_s = self._server, self._config["ack_wait"] / _NS
        self._pulls = [pull for pull in self._pulls if server.is_heard(pull[0])]
        while self._pulls:
            overdue, fresh = [seq for seq, (at, _) in self._unacknowledged.items() if at <= server.now()], self._fresh()
            if not (seq := min(overdue or fresh, default=0)):
                return
            times = self._unacknowledged.get(seq, (0, 0))[1] + 1
            self._unacknowledged[seq] = (server.now() + wait_s, times)
            self._delivered, self._cursor = self._delivered + 1, max(self._cursor, seq)
            server.later(wait_s + 0.001, self.deliver)
            facts = (self._stream.config["name"], self._config["name"], times, seq, self._delivered, 0)
            reply = ".".join(map(str, ("$JS.ACK", *facts, len(fresh) - (not overdue))))
            subject, data, headers = self._stream.messages[seq]
            server.route(self._pulls[0][0], subject, reply, data, header_bytes(headers) if headers else b"")
            self._pulls[0][1] -= 1
            self._pulls = [pull for pull in self._pulls if pull[1]]

    def acknowledge(self, seq):
        self._unacknowledged.pop(seq, None)
        self._stream.remove([seq])


class Server:
    def __init__(self, loop, replication_s=None):
        """With `replication_s`, which gives each message's delay, it stands for a cluster of servers."""
        self.now, self.at, self.later, self._replication_s = loop.time, loop.call_at, loop.call_later, replication_s
        self.streams, self.connections = {}, []
        self.on_store = lambda subject, data: None
        self._stored_at = 0

    def _listeners(self, subject):
        return [
            (connection, sid)
            for connection in self.connections
            for sid, pattern in connection.subscriptions.items()
            if (subject.startswith(pattern.rstrip("*")) if pattern[0] == "_" else matches(pattern, subject))
        ]

    def is_heard(self, subject):
        return bool(self._listeners(subject))

    def route(self, to, subject, reply, data, headers, *, is_answer=False):
        listeners = self._listeners(to)
        for connection, sid in listeners:
            connection.deliver((sid, subject.encode(), reply.encode(), data, headers), is_answer)
        return bool(listeners)

    def tell(self, inbox, status):
        self.route(inbox, inbox, "", b"", f"NATS/1.0 {status}\r\n\r\n".encode())

    def _answer(self, inbox, answer):
        if inbox:
            self.route(inbox, inbox, "", json.dumps(answer).encode(), b"", is_answer=True)

    def publish(self, subject, reply, data, headers):
        if subject.startswith("$JS."):
            return self._serve(subject.split(".")[1:], reply, data)
        is_inbox = subject[0] == "_"
        heard = self.route(subject, subject, reply, data, header_bytes(headers) if headers else b"", is_answer=is_inbox)
        for stream in () if is_inbox else self.streams.values():
            if any(matches(pattern, subject) for pattern in stream.config["subjects"]):
                return self._propose(stream, subject, reply, data, headers or {})
        return self.tell(reply, "503") if reply and not heard else None

    def _propose(self, stream, subject, reply, data, headers):
        """A cluster of NATS 2.9 checks any expected sequence but 0 before it replicates, so two in flight both pass."""
        if not self._replication_s:
            return self._store(stream, subject, reply, data, headers, checked=False)
        checked = headers.get(_EXPECTED, "0") != "0"
        if checked and (refusal := stream.unexpected(subject, headers)):
            return self._answer(reply, refusal)
        self._stored_at = max(self._stored_at + 1e-7, self.now() + self._replication_s())
        return self.at(self._stored_at, self._store, stream, subject, reply, data, headers, checked)

    def _store(self, stream, subject, reply, data, headers, checked):
        refusal = stream.duplicate(headers, self.now()) or (not checked and stream.unexpected(subject, headers))
        self._answer(reply, refusal or stream.store(subject, data, headers, self.now()))
        if not refusal:
            self.on_store(subject, data)
            for consumer in stream.consumers.values():
                consumer.deliver()

    def _serve(self, words, reply, data):
        match words:
            case ["ACK", stream, consumer, _, seq, *_]:
                assert data in (b"", b"+ACK"), f"the simulated server does not know {data}"
                self.streams[stream].consumers[consumer].acknowledge(int(seq))
                self._answer(reply, {})
            case ["API", "CONSUMER", "MSG", "NEXT", stream, consumer]:
                self.streams[stream].consumers[consumer].pull(reply, **json.loads(data))
            case ["API", *request]:
                self._answer(reply, self._manage(request, json.loads(data or "{}")))

    def _manage(self, request, body):
        match request:
            case ["INFO"]:
                limits = dict.fromkeys(("max_memory", "max_storage", "max_streams", "max_consumers"), -1)
                limits |= dict.fromkeys(("max_ack_pending", "memory_max_stream_bytes", "storage_max_stream_bytes"), -1)
                usage = dict.fromkeys(("memory", "storage", "streams", "consumers"), 0)
                return usage | {"limits": limits | {"max_bytes_required": False}, "api": {"total": 0, "errors": 0}}
            case ["STREAM", "LIST"]:
                return {"streams": [one.info() for one in self.streams.values()], "total": len(self.streams)}
            case ["STREAM", "CREATE", name]:
                if body.get("num_replicas", 1) > 1 and not self._replication_s:
                    return _error(500, 10074, "replicas > 1 not supported in non-clustered mode")
                stream = self.streams.setdefault(name, Stream(body))
                return stream.info() if stream.config == body else _error(400, 10058, "stream name already in use")
            case ["STREAM", "MSG", "GET", name] | [_, _, name, *_] if name not in self.streams:
                return _error(404, 10059, "stream not found")
            case ["STREAM", "MSG", "GET", name]:
                return self._get(self.streams[name], body)
            case ["STREAM", "INFO", name]:
                return self.streams[name].info()
            case ["STREAM", "PURGE", name]:
                seqs = self.streams[name].under(body.get("filter", ">"))
                seqs = [seq for seq in seqs[: -body.get("keep", 0) or None] if seq < body.get("seq", seq + 1)]
                self.streams[name].remove(seqs)
                return {"success": True, "purged": len(seqs)}
            case ["CONSUMER", "INFO", name, consumer]:
                found = self.streams[name].consumers.get(consumer)
                return found.info() if found else _error(404, 10014, "consumer not found")
            case ["CONSUMER", "CREATE", name, consumer, *_]:
                stream = self.streams[name]
                return stream.consumers.setdefault(consumer, Consumer(self, stream, body["config"])).info()
        raise NotImplementedError(f"the simulated server does not know {'.'.join(request)}")

    def _get(self, stream, body):
        if "next_by_subj" in body:
            seq = next((seq for seq in stream.under(body["next_by_subj"]) if seq >= (body["seq"] or 0)), 0)
        else:
            seq = body.get("seq") or stream.last(body["last_by_subj"])
        if seq not in stream.messages:
            return _error(404, 10037, "no message found")
        subject, data, headers = stream.messages[seq]
        message = {"subject": subject, "seq": seq, "data": b64encode(data).decode(), "time": _TIME}
        return {"message": message | ({"hdrs": b64encode(header_bytes(headers)).decode()} if headers else {})}
