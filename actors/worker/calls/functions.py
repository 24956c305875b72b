"""Imports and calls the workspace's functions."""

import asyncio
import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from functools import cached_property
from importlib.machinery import PathFinder
from itertools import islice
from pathlib import Path
from typing import Any

from .... import step
from ....engine.data.errors import RESERVED_CODES, StepError, TransientError, suggest
from ....engine.data.values import InvalidValue, Json, to_value

_MAX_TEXT = 4000
_MAX_FIELDS = 50


class Functions:
    def __init__(self, workspace: Path) -> None:
        self._loaded: dict[str, Callable[..., Any]] = {}
        """Never stale, since a deploy replaces the process."""
        self._workspace, self._has_imported = workspace, False

    def follow(self, workspace: Path) -> None:
        """A deploy found the workspace elsewhere. A process that has imported code keeps to that release."""
        if not self._has_imported:
            self._workspace = workspace

    def load(self, name: str) -> Callable[..., Any]:
        self._has_imported = True
        return self._loaded.get(name) or self._loaded.setdefault(name, self._import(name))

    def _import(self, name: str) -> Callable[..., Any]:
        module_name, _, function_name = name.partition(":")
        package = module_name.partition(".")[0]
        if str(self._workspace) not in sys.path:
            sys.path.append(str(self._workspace))  # last, so that a file called email.py breaks nothing of ours
            sys.dont_write_bytecode = True  # a cached file would hide an edit made within the same second
        if package not in sys.modules:
            importlib.invalidate_caches()
        if PathFinder.find_spec(package, [str(self._workspace)]) is None:
            raise _not_starting(name, f"there is no {package}.py in the workspace")
        try:
            module = importlib.import_module(module_name)
        except BaseException as error:
            raise _not_starting(name, describe(error), traceback=self._trace(error)) from None
        if not Path(getattr(module, "__file__", None) or "/").is_relative_to(self._workspace):
            raise _not_starting(name, f"'{package}' is also the name of an installed module; rename the file")
        function = getattr(module, function_name, None)
        if not callable(function):
            raise _not_starting(name, f"{module_name} has no such function{suggest(function_name, dir(module))}")
        return function  # type: ignore[no-any-return]

    def call(self, function: Callable[..., Any], args: dict[str, Json], context: step.Context) -> Json:
        step.current.set(context)
        try:
            result = function(**args)
            if inspect.isawaitable(result):
                result = asyncio.run_coroutine_threadsafe(_settled(result), self._loop).result()()
        except step.Error as error:
            raise own_failure(error, traceback=self._trace(error)) from None
        except BaseException as error:
            raise TransientError("action_failed", describe(error), details={"traceback": self._trace(error)}) from None
        return kept(result, "the function's result")

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """One loop for all async functions, so that a client made by one call works in the next."""
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="async functions", daemon=True).start()
        return loop

    def _trace(self, error: BaseException) -> list[str]:
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).is_relative_to(self._workspace)
        ]
        return [
            _printable(f"{Path(frame.filename).relative_to(self._workspace)}:{frame.lineno} in {frame.name}")
            for frame in frames[-10:]
        ]


def own_failure(error: step.Error, **details: Json) -> StepError:
    code, message = error.code, _printable(str(error.message))
    if code in RESERVED_CODES:
        code, message = "action_failed", f"{message} (the code {code} is the engine's own; choose another)"
    fields = [
        {"field": _printable(str(field)), "why": _printable(str(why))}
        for field, why in islice(error.fields.items(), _MAX_FIELDS)
    ]
    kind = TransientError if error.retry else StepError
    return kind(code, message, fields=fields or None, details=details or None)


def kept(result: object, what: str) -> Json:
    try:
        return to_value(result)
    except InvalidValue as error:
        raise StepError("invalid_value", f"{what} cannot be kept: {error}") from None


async def _settled(result: Awaitable[Any]) -> Callable[[], Any]:
    """Carries even SystemExit out of the loop, which it would otherwise stop."""
    try:
        value = await result
    except BaseException as error:
        return lambda error=error: _raise(error)  # type: ignore[misc]
    return lambda: value


def _raise(error: BaseException) -> None:
    raise error


def _not_starting(function: str, why: str, **details: Json) -> StepError:
    return StepError("action_failed", f"{function} cannot be loaded: {why}", details={"function": function, **details})


def describe(error: BaseException) -> str:
    return _printable(traceback.format_exception_only(error)[-1].strip())


def _printable(text: str) -> str:
    return text[:_MAX_TEXT].encode(errors="replace").decode()
