"""The list of devices, and one device's readings and commands."""

from itertools import islice

from fastapi import APIRouter, Request
from starlette.responses import Response

from ...storage.tables import device_commands, readings
from ..api.common import Paging, Sees, TheHost, label
from ..api.devices import command_view, device_names, device_view, reading_cursor, reading_view
from ..base.views import when
from .plots import levels, plots
from .rendering import render

router = APIRouter()
_MOST_PLOTS = 12


@router.get("/devices")
def devices_page(request: Request, host: TheHost, page: Paging) -> Response:
    with host.store.reading() as tx:
        names, more = page.cut(device_names(tx, page.cursor), str)
        devices = [device_view(tx, name) for name in names]
    return render(request, "devices.html", devices=devices, more=more)


@router.get("/devices/{device}")
def device_page(request: Request, host: TheHost, device: str, page: Paging, sight: Sees, tab: str = "") -> Response:
    device = label(device)
    with host.store.reading() as tx:
        summary = device_view(tx, device)
        if tab == "commands":
            sent, more = page.cut(device_commands.history(device).newest(tx, page.number()), lambda found: found["id"])
            commands = [sight.command(command_view(host, command)) for command in sent]
            return render(request, "device_commands.html", device=summary, commands=commands, more=more)
        stored, more = page.cut(readings.newest(tx, device, reading_cursor(page)), lambda found: found[0].hex())
    plotted = plots([sight.reading(reading) for _, reading in reversed(stored)])
    return render(
        request,
        "device_readings.html",
        device=summary,
        readings=[sight.reading(reading_view(found)) for found in stored],
        plots=list(islice(plotted.items(), _MOST_PLOTS)),
        unplotted=max(0, len(plotted) - _MOST_PLOTS),
        when=when,
        levels=levels,
        more=more,
    )
