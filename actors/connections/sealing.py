"""Encrypts tokens with a key that no store or backup holds: FUSEWAY_GRANT_KEY, or else a file beside the store."""

import base64
import hashlib
import os
import secrets
import threading
from pathlib import Path
from typing import Any

from ...engine.data.values import Json, pack, unpack

KEY_FILE = "grants.key"
_making_key = threading.Lock()


def link_tag(connection: str) -> str:
    """Opens the `state` of a connection's consent link."""
    return hashlib.sha256(connection.encode()).hexdigest()[:12]


def prepare(data: Path) -> None:
    """Makes the key, if there is none yet."""
    _cipher(data)


def seal(data: Path, value: Json) -> bytes:
    return bytes(_cipher(data).encrypt(pack(value)))


def unseal(data: Path, sealed: bytes, most_age_s: int | None = None) -> Json:
    """None if it was sealed with another key, or too long ago."""
    from cryptography.fernet import InvalidToken

    try:
        return unpack(_cipher(data).decrypt(sealed, most_age_s))
    except InvalidToken:
        return None


def _cipher(data: Path) -> Any:
    from cryptography.fernet import Fernet

    secret = os.environ.get("FUSEWAY_GRANT_KEY", "").strip() or _own_key(data / KEY_FILE)
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret.encode()).digest()))


def _own_key(file: Path) -> str:
    with _making_key:
        if not file.exists():
            with open(draft := file.with_suffix(".new"), "w", opener=lambda at, how: os.open(at, how, 0o600)) as new:
                new.write(secrets.token_urlsafe(32) + "\n")
                new.flush()
                os.fsync(new.fileno())
            draft.replace(file)
            os.fsync(folder := os.open(file.parent, os.O_RDONLY))
            os.close(folder)
        return file.read_text().strip()
