"""Says where what happened differs from what a test expects."""

from collections.abc import Iterator

from ..engine.data.errors import suggest
from ..engine.data.units import format_duration
from ..engine.data.values import Json, as_text, dump_json
from .cases import Expected

ANY = "<any>"
_TOOK_WITHIN_S = 0.05
_MOST_SHOWN = 200
_SENT_AS_TEXT = ("headers", "query", "form")


def differences(expected: Expected, seen: dict[str, Json]) -> Iterator[str]:
    if expected.response:
        yield from _record(
            expected.response.model_dump(by_alias=True, exclude_unset=True), seen["response"], "response"
        )
    if "status" not in seen:
        yield from (
            f"{key}: the input was refused, so no run began" for key in sorted(expected.model_fields_set - {"response"})
        )
        return
    status = expected.status or ("failed" if expected.error else "completed")
    if seen["status"] != status:
        error = seen["error"]
        why = (
            f" ({error['code']}{' at ' + error['step'] if error['step'] else ''}: {error['message']})" if error else ""
        )
        yield f"status: expected {status}, got {seen['status']}{why}"
    elif expected.error:
        yield from _record(expected.error, seen["error"], "error")
    if "output" in expected.model_fields_set and seen["status"] == status:
        yield from _value(expected.output, seen["output"], "output")
    for label, step in expected.steps.items():
        if label not in seen["steps"]:
            yield f"steps: the flow has no step '{label}'{suggest(label, seen['steps'])}"
        else:
            written = {name: getattr(step, name) for name in sorted(step.model_fields_set)}
            yield from _record(written, seen["steps"][label], f"steps.{label}")
    if expected.took is not None and (seen["took"] is None or abs(seen["took"] - expected.took) > _TOOK_WITHIN_S):
        took = "it has not ended" if seen["took"] is None else f"got {format_duration(round(seen['took'], 2))}"
        yield f"took: expected {format_duration(expected.took)}, {took}"
    if expected.continued is not None:
        yield from _value(expected.continued, seen["continued"], "continued")
    for name in ("calls", "messages", "runs"):
        if (written := getattr(expected, name)) is not None:
            yield from _records(written, seen[name], name)
    for name in ("paused", "alerts"):
        if (written := getattr(expected, name)) is not None and set(written) != set(seen[name]):
            yield f"{name}: expected {_shown(written)}, got {_shown(seen[name])}"
    if expected.memory is not None:
        yield from _value(expected.memory, seen["memory"], "memory")


def _shown(value: Json) -> str:
    text = dump_json(value)
    return text if len(text) <= _MOST_SHOWN else text[:_MOST_SHOWN] + "…"


def _value(expected: Json, got: Json, where: str) -> Iterator[str]:
    if isinstance(expected, dict) and isinstance(got, dict):
        yield from _written_keys(expected, got, where)
        yield from (f"{where}.{key}: not expected, got {_shown(got[key])}" for key in got if key not in expected)
    elif isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
        for index, pair in enumerate(zip(expected, got, strict=True)):
            yield from _value(*pair, f"{where}[{index}]")
    elif expected != ANY and (expected != got or isinstance(expected, bool) != isinstance(got, bool)):
        yield f"{where}: expected {_shown(expected)}, got {_shown(got)}"


def _written_keys(expected: dict[str, Json], got: dict[str, Json], where: str) -> Iterator[str]:
    for key, value in expected.items():
        if key in got:
            yield from _value(value, got[key], f"{where}.{key}")
        else:
            yield f"{where}.{key}: expected {_shown(value)}, but it is missing{suggest(key, got)}"


def _record(expected: Json, got: Json, where: str) -> Iterator[str]:
    """Only the keys that the test writes are compared."""
    if not (isinstance(expected, dict) and isinstance(got, dict)):
        yield from _value(expected, got, where)
        return
    for key, value in expected.items():
        if key in _SENT_AS_TEXT and isinstance(value, dict):
            value = {name.lower() if key == "headers" else name: _as_sent(part) for name, part in value.items()}
        elif key == "error" and isinstance(value, str) and value != ANY:
            value = {"code": value}
        elif key == "method":
            value = str(value).upper()
        if key in ("headers", "error", "request") and key in got:
            yield from _record(value, got[key], f"{where}.{key}")
        else:
            yield from _written_keys({key: value}, got, where)


def _as_sent(value: Json) -> Json:
    return list(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _records(expected: Json, got: list[dict[str, Json]], where: str) -> Iterator[str]:
    if (number := expected if isinstance(expected, int) else len(expected)) != len(got):
        names = [record.get("step") or f"{record['flow']} {record['status']}" for record in got]
        listed = f" ({', '.join(names[:8])}{', …' * (len(names) > 8)})" if got else ""
        yield f"{where}: expected {number}, got {len(got)}{listed}"
    for index, pair in enumerate(zip(expected, got, strict=False) if isinstance(expected, list) else ()):
        yield from _record(*pair, f"{where}[{index}]")
