"""What each route asks of its caller. A route that is not here is refused to everyone."""

from enum import Enum

from ...engine.settings.members import May


class Open(Enum):
    TO_ALL = "needs no token"
    ON_LOOPBACK = "needs no token on loopback, and any member's elsewhere"
    LOCALLY = "as ON_LOOPBACK, but a request that a proxy forwarded needs a token too"
    TO_DEVICES = "takes a device's own auth, or a member who may see data"


_ROUTES: dict[May | Open, str] = {
    Open.TO_ALL: """
        GET /login, POST /login, GET /static/{name}, GET /oauth/callback,
        GET /approvals/{token}, HEAD /approvals/{token}, POST /approvals/{token}
    """,
    Open.ON_LOOPBACK: "GET /healthz, GET /readyz",  # a load balancer asks through the proxy, with no token
    Open.LOCALLY: "GET /metrics, GET /api/openapi.json",
    Open.TO_DEVICES: "GET /api/devices/{device}/commands",
    May.LOOK: """
        GET /api/me, GET /api/members, GET /api/status, GET /api/stop, GET /api/usage,
        GET /api/flows, GET /api/flows/{name}, GET /api/flows/{name}/events,
        GET /api/flows/{name}/versions, GET /api/flows/{name}/versions/{number},
        GET /api/runs, GET /api/runs/{run}, GET /api/dead-letters, GET /api/dead-letters/{letter},
        GET /api/runs/{run}/children, POST /inbox/read,
        GET /api/alerts, GET /api/alert-rule, GET /api/inbox, GET /api/report, GET /api/audit,
        GET /api/devices, GET /api/maps, GET /api/hosts, GET /api/connections, GET /connections,
        GET /api/hosts/{name}/drain,
        GET /api/flows/{name}/why, GET /api/runs/{run}/why, GET /api/dead-letters/{letter}/why,
        GET /api/alerts/{alert}/why,
        GET /api/approvals, POST /api/runs/{run}/approvals/{approval}, GET /runs/{run}/approvals/{approval},
        GET /, GET /flows, GET /flows/{name}, GET /runs, GET /runs/{run}, GET /dead-letters,
        GET /alerts, GET /usage, GET /inbox, GET /devices, GET /maps, GET /audit, GET /hosts, POST /logout
    """,
    May.DEBUG: """
        GET /api/flows/{name}/memory, GET /api/flows/{name}/cursor, GET /api/devices/{device}/readings,
        GET /api/maps/{name}, GET /api/maps/{name}/{key:path},
        GET /dead-letters/{letter}, GET /devices/{device}, GET /maps/{name}
    """,
    May.OPERATE: """
        POST /api/flows/{name}/runs, POST /api/events/{name},
        POST /api/flows/{name}/pause, POST /api/flows/{name}/resume, POST /api/stop, DELETE /api/stop,
        POST /api/runs/retry, POST /api/runs/{run}/retry, POST /api/runs/{run}/cancel,
        POST /api/runs/cancel, GET /api/outcomes/{change},
        POST /api/runs/{run}/signals/{name:path}, POST /api/flows/{name}/probe,
        POST /api/dead-letters/replay, POST /api/dead-letters/{letter}/replay,
        POST /api/dead-letters/discard, DELETE /api/dead-letters/{letter}
    """,
    May.MANAGE: """
        POST /api/deploy, PUT /api/flows/{name}, DELETE /api/flows/{name}, DELETE /api/flows/{name}/memory,
        POST /api/flows/{name}/rollback,
        POST /flows/{name}/build,
        PUT /api/alert-rule, PUT /api/maps/{name}/{key:path}, DELETE /api/maps/{name}/{key:path},
        POST /api/flows/{name}/rehearse,
        POST /flows/{name}/try, POST /flows/{name}/values, POST /flows/{name}/difference, GET /flows/{name}/on-failure,
        POST /flows/{name}/preview, POST /api/flows/{name}/move, DELETE /api/hosts/{name},
        POST /api/hosts/{name}/drain, DELETE /api/hosts/{name}/drain,
        POST /api/connections/{name}/try, POST /api/connections/{name}/connect, PUT /api/flows/{name}/cursor
    """,
    May.ADMINISTER: "GET /api/tokens, POST /api/tokens, DELETE /api/tokens/{token}, PUT /api/credit",
}
NEEDS = {route.strip(): need for need, routes in _ROUTES.items() for route in routes.split(",")}
