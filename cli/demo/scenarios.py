"""The demo's scenes. All that they report is read back from the daemon and the partner."""

import os
import signal
import time
from typing import Any

from ..commands.rehearse import print_report
from ..commands.why import print_explanation
from ..terminal.output import count, say
from .services import Services, until

_READING_TIME_S = 3
_ORDERS = 20


def tell(services: Services, *, quick: bool) -> None:
    say("A daemon, a flaky partner and three simulated greenhouse sensors are running on this machine.")
    say("Follow along in the console: ", (services.console_link, "cyan"))
    for number, (title, scene) in enumerate(_SCENES.items(), 1):
        time.sleep(0 if quick else _READING_TIME_S)
        say()
        say((f"{number}. {title}", "bold"))
        scene(services)
    beds = until(lambda: services.api.get("/devices")["items"], "the beds' readings")
    say()
    say(f"Meanwhile {count(len(beds), 'bed')} sent readings, which the console plots under Devices.")
    if not quick:
        say("The console stays open: ", (services.console_link, "cyan"))
        say(
            "The flows are in ",
            str(services.folder),
            ". Try: ",
            (f"fuseway flows --data {services.folder}/.fuseway", "cyan"),
        )
        say("Ctrl-C ends the demo and removes them.")
        signal.pause()


def _start(services: Services, flow: str) -> str:
    return str(services.api.post(f"/flows/{flow}/runs")["run"])


def _ended(services: Services, run: str, status: str) -> dict[str, Any]:
    until(lambda: services.api.get(f"/runs/{run}")["status"] == status, f"a run to have {status}")
    return dict(services.api.get(f"/runs/{run}"))


def _outage(services: Services) -> None:
    say(f"The warehouse is down, and {_ORDERS} orders come in. Their flow says 'on_outage: wait'.")
    runs = [services.api.post("/flows/orders/runs", qty=qty)["run"] for qty in range(1, _ORDERS + 1)]
    until(lambda: all(services.api.get(f"/runs/{run}")["status"] == "waiting" for run in runs), "the orders to wait")
    say(("fuseway why orders", "cyan"), " says:")
    print_explanation(services.api.get("/flows/orders/why"), "    ")
    say("The warehouse comes back. The flow notices that by itself, so no command is needed.")
    services.partner.down.remove("/warehouse")
    for run in runs:
        _ended(services, run, "completed")
    taken = services.partner.taken["/warehouse"]
    say(f"All {len(runs)} runs completed. The warehouse took {len(set(taken))} orders in {count(len(taken), 'call')}.")


def _rehearsal(services: Services) -> None:
    right, wrong = "input.qty >= 10", "input.qty > 10"
    say(f"Someone edits that flow's discount, and '{right}' becomes '{wrong}'.")
    say("Before it is deployed, ", ("fuseway rehearse orders.yaml", "cyan"), " tries it on the recorded runs:")
    draft = (services.folder / "orders.yaml").read_text().replace(right, wrong)
    calls = services.partner.keys["/warehouse"]
    before = len(calls)
    print_report(services.api.request("POST", "/flows/orders/rehearse", draft.encode(), "application/yaml"), "    ")
    say(f"Nothing was deployed, and the warehouse got {count(len(calls) - before, 'call')} from the rehearsal.")


def _killed_worker(services: Services) -> None:
    run, keys = _start(services, "shipment"), services.partner.keys
    until(lambda: keys["/courier"], "the call to the courier")
    workers = [worker["pid"] for worker in services.api.get("/status")["workers"]]
    say(f"The card is charged and the courier is slow. Now: kill -9 {' '.join(map(str, workers))}")
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    until(lambda: len(keys["/courier"]) > 1, "another worker to go on")
    services.partner.courier_free.set()
    ended = _ended(services, run, "completed")
    say(f"A new worker went on from the journal, and the run completed on attempt {ended['attempts']}.")
    courier = f"{count(len(keys['/courier']), 'call')} with {count(len(set(keys['/courier'])), 'idempotency key')}"
    say(f"The partner saw {count(len(keys['/charge']), 'charge')}. The courier saw {courier}.")


def _loop(services: Services) -> None:
    say("The flow echo calls its own webhook, and may start 50 runs a minute. ", ("fuseway why echo", "cyan"), " says:")
    _start(services, "echo")
    until(lambda: services.api.get("/flows/echo")["pause"], "the loop to pause itself")
    print_explanation(services.api.get("/flows/echo/why"), "    ")


def _dead_letter(services: Services) -> None:
    run, keys = _start(services, "invoice"), services.partner.keys["/invoices"]
    letter = _ended(services, run, "failed")["dead_letter"]
    say(f"A step's 'retry' called the partner {len(keys)} times in vain, so the message is kept as a dead letter.")
    say("The partner is back. Now: ", (f"fuseway dead-letters replay {letter}", "cyan"))
    services.partner.down.remove("/invoices")
    services.api.post(f"/dead-letters/{letter}/replay")
    output = _ended(services, run, "completed")["output"]
    say(f"The invoice is {output}. The partner saw {len(keys)} calls with {count(len(set(keys)), 'idempotency key')}.")


_SCENES = {
    "An outage mends itself": _outage,
    "A bad change is caught in rehearsal": _rehearsal,
    "A loop pauses itself": _loop,
    "A worker is killed, and its run goes on": _killed_worker,
    "A dead letter is replayed": _dead_letter,
}
