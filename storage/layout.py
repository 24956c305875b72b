"""Every table and the shape of its keys. A stored name or key shape changes only with a new format.

Parts of a key are joined by NUL, which no name may hold. Numbers and times have a fixed width, mostly
8 bytes big-endian, so that keys sort by them. Values are msgpack.
"""

from enum import StrEnum

FORMAT = 2


class Table(StrEnum):
    META = "meta"  # name -> value
    COUNTS = "counts"  # subject, labels... -> integer
    FLOWS = "flows"  # flow -> FlowRecord
    VERSIONS = "versions"  # flow, number -> Version
    EARLIER_TEXTS = "earlier_texts"  # flow, number + revision -> Version, as it was before an edit
    RUNS = "runs"  # run -> checksum + Run
    RUN_INDEX = "run_index"  # flow, status, run -> Ticket if queued
    CHILDREN = "children"  # run, child -> nothing
    HISTORY = "history"  # run, number -> what befell it
    INPUTS = "inputs"  # run -> checksum + [input, trigger]
    JOURNALS = "journals"  # run, part number -> checksum + records
    DEADLINES = "dues"  # time + kind, subject -> nothing
    RETENTION_INDEX = "ended"  # how long to keep, time + first run -> the runs that ended in that commit
    KEYS = "keys"  # flow, key -> the run that holds it
    PAUSES = "pauses"  # flow -> Pause
    GUARDS = "guards"  # flow, "scheduler" or "breakers" -> that guard state
    DEAD_LETTERS = "letters"  # letter -> Letter
    LETTER_INDEX = "letter_index"  # flow, reason, letter -> nothing
    STOPPED = "stopped"  # run -> nothing, for each that the latest stop ended
    DEDUPE = "seen"  # flow, identity -> Seen
    ANSWERS = "answers"  # run, "" -> what `respond` gave; it outlasts the run while a repeat may come
    SIGNALS = "signals"  # run, name, id -> [time, data]
    APPROVALS = "approvals"  # run, approval -> Approval
    UNDECIDED = "undecided"  # run, approval -> who was asked, until it has an output
    MEMORY = "memory"  # flow, key -> [value, when it expires]
    MAPS = "maps"  # map, key -> value
    BLOCKED = "blocked"  # map, key, run -> nothing
    READINGS = "readings"  # device, time + unique id -> reading
    DEVICE_COMMANDS = "outbox"  # device, number -> a command that is still to be delivered
    TOPIC_MESSAGES = "to_publish"  # topic's digest, number -> likewise a message of `publish`
    DEVICE_RATES = "device_rates"  # device or topic -> its commands of the last minute
    SCHEDULES = "schedules"  # flow, schedule -> its last and next tick
    TIMERS = "timers"  # flow, name -> a named timer
    STATUSES = "statuses"  # flow, step -> its status
    LAST_MESSAGE = "heard"  # flow -> when its last message came, for expect_every
    TOKENS = "tokens"  # SHA-256 of a token -> Token
    NOTIFICATION_OUTBOX = "deliveries"  # channel, purpose, when due + id -> Delivery
    MARKS = "marks"  # subject, flow... -> what notices and the report remember of its failures
    LOGS = "logs"  # log, owner, number -> entry
    LATEST = "latest"  # log, owner, subject -> the number of the entry that a repeat adds to
    STAMPS = "stamps"  # table, key of a row that a cluster shares -> when and where it was last changed
    UNSHARED = "unshared"  # table, key -> nothing, until the cluster has the change
    HOMES = "homes"  # flow -> host
    ENVELOPES = "parcels"  # destination, id -> Envelope
    REMOTE_CHILDREN = "away"  # run, child -> [the child's Run, its host]
    BATCHES = "batches"  # run, number -> a message of that batch
    BATCHED = "batched"  # message -> the run of its batch
    OPEN_BATCHES = "gathering"  # flow, group -> the run of the batch that its messages join
    OUTAGES = "outages"  # flow, breaker, run -> nothing, for each run that waits for that server
    LABELS = "labels"  # run, name, value -> nothing
    LABEL_INDEX = "label_index"  # name, value, run -> its flow
    LOG_POSITIONS = "log_positions"  # flow -> Position, while this host has a copy of a replicated flow
    FEEDS = "feeds"  # run, step's position -> Feed; and with a number after those, some of its items


OF_A_RUN = (Table.HISTORY, Table.SIGNALS, Table.REMOTE_CHILDREN, Table.FEEDS, Table.APPROVALS, Table.UNDECIDED)
"""Tables whose keys start with a run's id, and whose rows go when it does."""


def key(*parts: str) -> bytes:
    return "\0".join(parts).encode()


def prefix(*parts: str) -> bytes:
    return "\0".join((*parts, "")).encode()


def parts(stored: bytes) -> list[str]:
    return stored.decode().split("\0")


def number(value: int) -> bytes:
    return value.to_bytes(8)


def instant(seconds: float) -> bytes:
    return number(max(0, int(seconds * 1e6)))


def seconds_of(stored: bytes) -> float:
    return int.from_bytes(stored[:8]) / 1e6
