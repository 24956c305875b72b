"""`fuseway serve`: the daemon's process, from its first signal mask to its exit code."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from pathlib import Path

from ...actors.base.tuning import tune_gc
from ...actors.worker.main import HOST_SIGNALS
from ...engine.data.errors import Refusal
from .logs import start_logging

log = logging.getLogger("fuseway")

# LMDB gives up the GIL for each put, and would wait this long for it each time beside a busy thread.
_SWITCH_INTERVAL_S = 0.0005


def serve(
    folder: Path, data: Path, listen: str, workers: int | None, stopped: bool, json_log: bool, watch: bool
) -> int:
    # First, and so for every thread: a signal that comes during the start waits until it can be obeyed.
    signal.pthread_sigmask(signal.SIG_BLOCK, HOST_SIGNALS)
    if not folder.is_dir():
        raise Refusal(400, "no_workspace", f"{folder} is not a folder")
    start_logging(as_json=json_log)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    return _serve(
        folder, data, listen, (workers, workers) if workers else (1, min(os.cpu_count() or 1, 4)), stopped, watch
    )


def _serve(folder: Path, data: Path, listen: str, workers: tuple[int, int], stopped: bool, watch: bool) -> int:
    import uvloop

    from ...actors.control import folder_watch
    from ...actors.control.data_folder import DataFolder
    from ...actors.host import Host
    from ...storage.tables.tokens import digest
    from ...web.app import build_app
    from ...web.auth.callers import Tokens
    from ...web.auth.sessions import Sessions
    from ...web.server import Listener, Server

    with closing(DataFolder(data)) as home:
        listener = Listener(listen)
        drains: list[threading.Event] = []

        def shut_down() -> None:
            if not drains:
                log.info("shutting down")
                drains.append(host.drain())
                server.should_exit = True

        def deploy_again(how: str = "SIGHUP") -> None:
            try:
                host.deployer.deploy_folder(how=how)
            except Refusal as refusal:
                log.error("%s", refusal)

        host = Host(
            folder,
            data,
            workers=workers,
            url=listener.url,
            beyond_loopback=listener.beyond_loopback,
            on_failure=shut_down,
        )
        sessions = Sessions(host)
        tokens = Tokens(host, [home.token, os.environ.get("FUSEWAY_TOKEN", "").strip()])
        server = Server(host, build_app(host, tokens, sessions))
        try:
            as_deployed = folder_watch.snapshot(folder) if watch else None
            host.start(host.deployer.deploy_folder, stopped=stopped or signal.SIGUSR1 in signal.sigpending())
            _obey_signals(
                {
                    signal.SIGUSR1: lambda: host.emergency.stop("signal", "SIGUSR1"),
                    signal.SIGUSR2: lambda: host.emergency.lift("signal", "SIGUSR2").add_done_callback(_log_refusal),
                    signal.SIGTERM: shut_down,
                    signal.SIGINT: shut_down,
                    signal.SIGHUP: lambda: threading.Thread(target=deploy_again, name="deploy", daemon=True).start(),
                }
            )
            if watch:
                watching = (folder, as_deployed, partial(deploy_again, "--watch"))
                threading.Thread(target=folder_watch.watch, args=watching, name="watch", daemon=True).start()
            log.info("serving %d flows from %s at %s", len(host.catalog.flows), folder, listener.url)
            if (settings := host.catalog.settings).environment or settings.environments:
                log.info("the environment is %s", settings.environment or "none; --env chooses one")
            console = (host.catalog.settings.public_url or listener.url).rstrip("/")
            log.info("open the console, once, at %s/login?code=%s", console, sessions.new_link_code(digest(home.token)))
            home.write("address", listener.url)
            tune_gc()
            uvloop.run(server.serve([listener.socket]))
        finally:
            host.close(*drains[:1])
    return 1 if host.failure else 0


def _log_refusal(lifted: Future[None]) -> None:
    if error := lifted.exception():
        log.error("the stop was not lifted: %s", error)


def _obey_signals(actions: dict[signal.Signals, Callable[[], object]]) -> None:
    """A thread of its own hears them, however busy the event loop is."""

    def listen() -> None:
        while True:
            actions[signal.Signals(signal.sigwait(actions))]()

    threading.Thread(target=listen, name="signals", daemon=True).start()
