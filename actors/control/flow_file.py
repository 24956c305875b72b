"""Writes a flow's file in the workspace, for a deploy that asks for it."""

import codecs
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...engine.data.errors import Refusal
from ...engine.data.preconditions import Precondition, etag_of
from ...engine.reading.document import MAX_FILE_BYTES
from ...engine.settings.workspace import Settings
from .workspace import SETTINGS_FILES, is_test_file


class FlowFile:
    """The file as it is now. Raises Refusal if it cannot be written."""

    def __init__(self, folder: Path, workspace: Path, flow: str, file: str | None, settings: Settings) -> None:
        self.name = file or f"{flow}.yaml"
        root, named = Path(os.path.realpath(folder)), Path(self.name)
        self._path = Path(os.path.realpath(root / named))  # so that a link stays a link
        if root != Path(os.path.realpath(workspace)):
            raise self._refusal("the workspace's link leads to another folder than at the last deploy")
        if not self._path.is_relative_to(root):
            raise self._refusal("it is a link that leads out of the workspace")
        if is_test_file(named) or self.name.lower() in SETTINGS_FILES or any(map(named.match, settings.ignore)):
            raise self._refusal("a file of that name is not read as a flow")
        self.content = self._read()
        if self.content is not None and not file:
            raise self._refusal("it exists, and this flow does not come from it")
        if not all(os.access(path, os.W_OK) for path in (self._path.parent, self._path) if path.exists()):
            raise self._refusal("it or its folder is read-only")
        self.etag = _etag(self.content)

    def _refusal(self, why: str | None) -> Refusal:
        return Refusal(409, "file_unwritable", f"{self.name} cannot be written: {why}")

    def _read(self) -> bytes | None:
        try:
            with self._path.open("rb") as file:
                return file.read(MAX_FILE_BYTES + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._refusal(error.strerror) from None

    def in_its_style(self, body: bytes) -> bytes:
        """A browser drops the BOM and the carriage returns, and Git would show every line as changed."""
        old = self.content or b""
        if b"\r\n" in old and b"\r" not in body:
            body = body.replace(b"\n", b"\r\n")
        return codecs.BOM_UTF8 + body.removeprefix(codecs.BOM_UTF8) if old.startswith(codecs.BOM_UTF8) else body

    @contextmanager
    def holding(self, content: bytes, seen: str) -> Iterator[None]:
        """The file gets its old content back if the block fails."""
        self._replace(content, seen)
        try:
            yield
        except Exception:
            if self.content is None:
                self._path.unlink()
            else:
                self._replace(self.content, _etag(content))
            raise

    def _replace(self, content: bytes, seen: str) -> None:
        draft = self._path.with_name(f".fuseway-{uuid.uuid4().hex}")
        try:
            with draft.open("xb") as file:
                if self._path.exists():
                    shutil.copymode(self._path, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            Precondition(('"' + seen.strip('"') + '"',)).check(_etag(self._read()), self.name)
            draft.replace(self._path)
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)  # or after a power cut the old file would undo the deploy
            finally:
                os.close(folder)
        except OSError as error:
            raise self._refusal(error.strerror) from None
        finally:
            if draft.exists():
                draft.unlink()


def _etag(content: bytes | None) -> str:
    return etag_of(content and content.decode("latin-1"))
