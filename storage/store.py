"""Opens the store, and gives transactions on it."""

import mmap
import secrets
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb

from ..engine.data.errors import Refusal
from ..engine.data.units import format_size
from ..engine.data.values import pack, unpack
from . import mapping
from .layout import FORMAT, Table

StoreError = lmdb.Error
STORE_FILE = "data.mdb"
_MAX_KEY_BYTES = 511
_AMPLE_SPARE, _LEAST_SPARE = 2**31, 2**28  # address space for the rest of the host: each thread takes up to 72 MiB
_REST_S = 5  # after the map could not grow, unless it must


class MapGrew(lmdb.Error):
    """The transaction did not fit and is undone. The map is larger now, so it can be made again."""


class MapLost(Exception):
    """The old map is gone and no new one could be had, so the store must be opened again."""


class Tx:
    """One transaction. A scan is not to be kept across a write to its table."""

    __slots__ = ("_tables", "_txn", "changed", "writes", "written_bytes")

    def __init__(self, txn: Any, tables: dict[Table, Any]) -> None:
        self._txn, self._tables = txn, tables
        self.writes = self.written_bytes = 0
        self.changed: dict[tuple[Table, bytes], tuple[bytes, bool]] | None = None
        """If it is set: the last value of each row that was written, and whether the row is still there."""

    def get(self, table: Table, key: bytes) -> bytes | None:
        value: bytes | None = self._txn.get(key, None, self._tables[table])
        return value

    def load(self, table: Table, key: bytes, default: Any = None) -> Any:
        stored = self.get(table, key)
        return default if stored is None else unpack(stored)

    def put(self, table: Table, key: bytes, value: bytes = b"") -> None:
        if len(key) > _MAX_KEY_BYTES:  # LMDB's own error would be taken for a failing disk, and tried for ever
            raise ValueError(f"a name is too long for the store's {table}")
        self.writes += 1
        self.written_bytes += len(key) + len(value)
        self._txn.put(key, value, db=self._tables[table])
        if self.changed is not None:
            self.changed[table, key] = (value, True)

    def save(self, table: Table, key: bytes, value: Any) -> None:
        self.put(table, key, pack(value))

    def delete(self, table: Table, key: bytes) -> bool:
        self.writes += 1
        if self.changed is None:
            return bool(self._txn.delete(key, db=self._tables[table]))
        if (old := self._txn.pop(key, db=self._tables[table])) is not None:
            self.changed[table, key] = (old, False)
        return old is not None

    def delete_all(self, table: Table, prefix: bytes) -> None:
        for key in list(self.keys(table, prefix)):
            self.delete(table, key)

    def size(self, table: Table) -> int:
        return int(self._txn.stat(self._tables[table])["entries"])

    def used_bytes(self) -> int:
        """What the tables hold. The file may be larger: it keeps freed pages for reuse."""
        return sum(map(self.bytes_in, self._tables))

    def bytes_in(self, table: Table) -> int:
        stat = self._txn.stat(self._tables[table])
        return int(stat["psize"] * (stat["branch_pages"] + stat["leaf_pages"] + stat["overflow_pages"]))

    def scan(
        self, table: Table, prefix: bytes = b"", *, after: bytes | None = None, backwards: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """Each key under `prefix`, without it, and its value; from beyond `after`, if that is given."""
        for cursor, key in self._walk(table, prefix, after, backwards):
            yield key[len(prefix) :], cursor.value()

    def keys(self, table: Table, prefix: bytes = b"") -> Iterator[bytes]:
        """Whole keys."""
        return (key for _, key in self._walk(table, prefix, None, False))

    def _walk(self, table: Table, prefix: bytes, after: bytes | None, backwards: bool) -> Iterator[tuple[Any, bytes]]:
        cursor = self._txn.cursor(self._tables[table])
        if backwards:
            end = prefix + (b"\xff" * 9 if after is None else after)
            found = cursor.prev() if cursor.set_range(end) else cursor.last()
        else:
            start = prefix if after is None else prefix + after + b"\0"
            found = cursor.set_range(start) if start else cursor.first()
        step = cursor.prev if backwards else cursor.next
        while found and (key := cursor.key()).startswith(prefix):
            yield cursor, key
            found = step()


def open_environment(folder: Path, **options: Any) -> Any:
    """Maps the file and a little more, whatever size of map the file was written with."""
    file = folder / STORE_FILE
    size = mapping.rounded((file.stat().st_size if file.exists() else 0) + 2 * mapping.HEADROOM)
    if not mapping.fits(size, replacing=0, spare=0):
        raise lmdb.Error(f"it needs a map of {format_size(size)}, and {mapping.ADVICE}")
    return lmdb.open(str(folder), size, max_dbs=64, max_readers=512, mode=0o700, lib_version=0, **options)


class Store:
    def __init__(self, folder: Path, *, rehearsal: bool = False) -> None:
        """A rehearsal's store is thrown away, so it skips fsync, and its ids are the same each time."""
        self.file = folder / STORE_FILE
        self._gate = mapping.Gate()
        self._reserved = 0
        self._rest_until = 0.0
        try:
            self._env = open_environment(folder, sync=not rehearsal)
            self._tables = {Table.META: self._env.open_db(Table.META.encode())}
            self._check_format(folder)
            with self._env.begin(write=True) as txn:
                self._tables = {table: self._env.open_db(table.encode(), txn=txn) for table in Table}
                tx = Tx(txn, self._tables)
                if tx.load(Table.META, b"format") != FORMAT:  # an older format only lacks tables and fields
                    tx.save(Table.META, b"format", FORMAT)
                if tx.get(Table.META, b"identity") is None:
                    identity = ["0" * 8, "0" * 32] if rehearsal else [secrets.token_hex(size) for size in (4, 16, 32)]
                    tx.save(Table.META, b"identity", identity)
                self.tag, self.seed, *keys = tx.load(Table.META, b"identity")
                # The seed travels with runs. An older store has no other key, and keeps its sessions.
                self.session_key: str = keys[0] if keys else self.seed
            self.forget_dead_readers()
        except lmdb.Error as error:
            raise Refusal(500, "store_unreadable", f"the store in {folder} cannot be opened: {error}") from None

    def _check_format(self, folder: Path) -> None:
        with self.reading() as tx:
            found = tx.load(Table.META, b"format", FORMAT)
        if found > FORMAT:
            self._env.close()
            message = f"the store in {folder} has format {found}, and this Fuseway reads up to {FORMAT}; upgrade it"
            raise Refusal(500, "store_too_new", message)

    @contextmanager
    def reading(self) -> Iterator[Tx]:
        """Keep it short, and never across an await: an open reader stops pages from being reused."""
        reader = self._gate.enter()
        try:
            with self._env.begin() as txn:
                # Even an ended transaction has a reader's slot while anything refers to it, such as garbage in a cycle.
                yield Tx(weakref.proxy(txn), self._tables)
        finally:
            self._gate.leave(reader)

    @contextmanager
    def writing(self) -> Iterator[Tx]:
        """Commits, with fsync, when the block ends. For the writer's thread only."""
        self._grow_ahead()
        try:
            with self._env.begin(write=True) as txn:
                yield Tx(txn, self._tables)
        except lmdb.MapFullError:
            if not (size := self._next_size()):
                raise lmdb.Error(f"its map of {format_size(self._mapped())} is full, and {mapping.ADVICE}") from None
            if not self._remap(size):
                raise lmdb.Error("its map is full, and cannot grow until a long read has ended") from None
            raise MapGrew("the map was full") from None

    def reserve(self, max_size: int) -> bool:
        """Has the next write map enough for `max_size`, if there is room to spare. Gives whether it could ever fit."""
        size, mapped = mapping.rounded(2 * max_size + mapping.HEADROOM), self._mapped()  # freed pages take room too
        self._reserved = size if mapping.fits(size, replacing=mapped, spare=_AMPLE_SPARE) else 0
        return bool(self._reserved) or mapping.fits(max_size, replacing=mapped, spare=_LEAST_SPARE)

    def _mapped(self) -> int:
        return int(self._env.info()["map_size"])

    def _grow_ahead(self) -> None:
        info = self._env.info()
        mapped, used = info["map_size"], info["last_pgno"] * mmap.PAGESIZE
        if mapped >= max(self._reserved, used + mapping.HEADROOM) or time.monotonic() < self._rest_until:
            return
        if not ((size := self._next_size()) and self._remap(size)):
            self._rest_until = time.monotonic() + _REST_S

    def _next_size(self) -> int | None:
        """What is reserved, else twice the map, else as much more as can be had."""
        mapped = self._mapped()
        more = self._reserved - mapped if self._reserved > mapped else mapped
        while not mapping.fits(size := mapping.rounded(mapped + more), replacing=mapped, spare=_LEAST_SPARE):
            if (more := more // 2) < mapping.HEADROOM // 4:
                return None
        return size

    def _remap(self, size: int) -> bool:
        try:
            return self._gate.alone(lambda: self._env.set_mapsize(size))
        except lmdb.Error as error:
            raise MapLost(f"the store could not be mapped at {format_size(size)}: {error}") from None

    def forget_dead_readers(self) -> None:
        """A backup that was killed would keep every page from being reused."""
        reader = self._gate.enter()
        try:
            self._env.reader_check()
        finally:
            self._gate.leave(reader)

    def close(self) -> None:
        self._env.close()
