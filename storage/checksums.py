"""Guards stored bytes against damage, which LMDB does not notice."""

from zlib import crc32


class Damaged(Exception):
    pass


def seal(data: bytes) -> bytes:
    return crc32(data).to_bytes(4) + data


def unseal(stored: bytes | None) -> bytes:
    if stored is None or len(stored) < 4 or crc32(data := stored[4:]) != int.from_bytes(stored[:4]):
        raise Damaged
    return data
