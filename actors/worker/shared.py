"""What the runs of one worker share."""

import asyncio
import mmap
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from ...engine.settings.workspace import Settings
from .busy_runs import BusyRuns
from .calls.http import HttpCaller
from .channel import Channel


class Shared:
    loop: asyncio.AbstractEventLoop
    stop_flag: mmap.mmap

    def __init__(self, workspace: Path, receive: Callable[..., None], busy_runs: BusyRuns) -> None:
        self.channel, self.busy_runs = Channel(receive), busy_runs
        self.http = HttpCaller()
        self.workspace, self.settings = workspace, Settings()
        self.resources: dict[Hashable, Any] = {}
        self.draining = self.metered = False
        self.breakers: dict[str, dict[str, bool]] = {}
        self.permits: dict[str, float] = {}
        """For each replicated flow, the end of this host's lease on it."""
        self.waiting_out_outages: set[str] = set()

    def suspend(self, world: Any) -> bool:
        """Takes a run that parks out of those that are running, if there is room to keep it."""
        raise NotImplementedError

    def note_busy(self) -> None:
        """A run has kept the others waiting, so for a while new ones should go to another worker."""
        raise NotImplementedError
