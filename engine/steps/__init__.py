"""The kinds of step. Importing one registers it."""

from . import assign, attempt, branch, http, leave, loop, python, send, wait

__all__ = ["assign", "attempt", "branch", "http", "leave", "loop", "python", "send", "wait"]
