"""Finds a secret's value in the environment."""

import os
from pathlib import Path


def find_secret(name: str) -> str | None:
    """None if it is unset, empty or unreadable. A file is read each time, so that it can be rotated."""
    value = os.environ.get(f"FUSEWAY_SECRET_{name}")
    if value is None and (file := os.environ.get(f"FUSEWAY_SECRET_{name}_FILE")):
        try:
            value = Path(file).read_text("utf-8-sig")
        except (OSError, UnicodeError):
            return None
    return (value or "").strip() or None
