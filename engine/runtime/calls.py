"""What a call step is given: a `StepContext` while it makes its request, and a `CallContext` while it performs it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeVar

from ..data.values import Json
from ..expressions import Template
from ..expressions.scope import Scope
from ..settings.connections import Connection
from ..settings.workspace import Settings

T = TypeVar("T")
DRAFT_PREFIX = ".fuseway-"
"""Starts the name of each file of our own in one of the `folders`."""


class StepContext(Scope, Protocol):
    """What a template is rendered with: `self.options.to.render(step)`."""

    def idempotency_key(self) -> str: ...


@dataclass(slots=True)
class Request:
    """One attempt at a call."""

    kind: str
    value: Json
    execute: Callable[[Json, "CallContext"], Awaitable[Json]]
    bare: bool
    """It keeps its own time, and raises only the engine's errors."""
    step: str
    position: str
    idempotency_key: str
    timeout_s: float
    attempt: int


class Folder(Protocol):
    """No path leaves it, whatever `..` and links say. Each method blocks, and raises a step's failure."""

    def parent(self, path: str, *, make: bool = False, follow: bool = True) -> AbstractContextManager[tuple[int, str]]:
        """The descriptor of the folder that holds the file, and the file's name in it, for `dir_fd`.

        Without `follow`, a link at the end of the path stands for itself.
        """

    def has(self, path: str) -> bool: ...

    def append(self, path: str, source: BinaryIO, key: str) -> None:
        """Adds to the file once, however often it is called with this key."""

    def open(self, path: str) -> BinaryIO: ...

    def replacing(self, path: str) -> AbstractContextManager[BinaryIO]:
        """What is written takes the file's place, whole and synced, if the block ends well."""


class CallContext(Protocol):
    idempotency_key: str
    """The same on every attempt, Retry and replay of this step."""
    timeout_s: float
    settings: Settings
    workspace: Path

    async def http(self, url: str, **parts: Any) -> Json:
        """Takes the rendered keys of the `http` step, and gives its output. `auth`, egress and the key come with it."""

    async def function(self, call: str, args: dict[str, Json]) -> Json:
        """Calls a function of the workspace. A step that does so sets `calls_functions`."""

    async def resolve(self, host: str, port: int) -> list[str]:
        """The addresses of a host that `egress` allows, for a library that connects by itself."""

    async def connect(self, host: str, port: int, **options: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """`asyncio.open_connection`, within `egress`."""

    async def connection(self, name: str) -> Connection:
        """One of the settings' `connections`, once its `rate` lets a call go. That wait is outside the timeout."""

    def render(self, template: Template) -> Json:
        """Works out a template of the settings, and masks the secrets in it from then on."""

    def folder(self, name: str) -> Folder:
        """One of the settings' `folders`."""

    def open(self, data: Json) -> BinaryIO:
        """Bytes, given as `{base64}`, `{folder, path}` or text. It blocks, as reading does."""

    def resource(self, key: Hashable, make: Callable[[], T]) -> T:
        """A pool or a client that the calls of one worker share."""

    def conceal(self, text: str) -> None:
        """Masks this text in whatever the run keeps or shows."""

    def checkpoint(self) -> None:
        """Raises if the run may start nothing more. Call it just before each effect after the first."""

    def stopped(self) -> bool:
        """Whether the emergency stop holds or the run was cancelled, for work that can be ended halfway."""
