"""What an effect inside the host is told about the step that asks for it."""

from typing import NamedTuple

from ...engine.limits import Limits
from ...engine.runs import Run
from ..commit import Commit


class Effect(NamedTuple):
    commit: Commit
    run: Run
    step: str
    position: str
    limits: Limits
