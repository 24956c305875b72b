"""What the builder calls each kind of step and trigger. A kind that is not listed goes by its own name."""

from ...engine.editing import forms

_TITLES = {
    "step": {
        "http": "Call a web address",
        "notify": "Send a notice to members",
        "try": "Try steps, and catch a failure",
        "if": "Choose by a condition",
        "for": "Repeat for each item",
        "parallel": "Do several things at once",
        "set": "Set variables",
        "wait": "Wait for a time or a signal",
        "approval": "Ask for approval",
        "email": "Send an email",
        "return": "Finish with a result",
        "fail": "Fail the run",
        "respond": "Answer the webhook",
        "run_flow": "Start another flow",
        "emit": "Send an event to other flows",
        "sql": "Query a database",
        "file": "Read or write a file",
        "lookup": "Look up in a map",
        "memory": "Remember between runs",
        "render": "Fill in a template",
        "python": "Call Python code",
        "program": "Run a program",
        "command": "Command a device",
        "store": "Save a reading",
        "publish": "Publish over MQTT",
        "status": "Publish a status",
        "timer": "Set a timer",
        "label": "Label the run",
        "while": "Repeat while a condition holds",
        "break": "Leave the loop",
        "continue": "Go to the loop's next turn",
        "continue_as_new": "Begin again with a new input",
        "jump": "Jump to a step",
    },
    "trigger": {
        "webhook": "When a request arrives",
        "schedule": "On a schedule",
        "poll": "When a source has news",
        "file": "When a file appears",
        "event": "When a flow sends an event",
        "device": "When a device reports",
        "failure": "When another flow fails",
        "status": "When a status changes",
        "timer": "When a timer is due",
    },
}


def title(group: str, kind: str) -> str:
    return _TITLES[group].get(kind, "")


def palette() -> dict[str, list[tuple[str, str, str]]]:
    """Each kind with its title and what it does, the most used first."""
    return {
        group: [(kind, title(group, kind), kinds[kind]) for kind in _TITLES[group] | kinds if kind in kinds]
        for group, kinds in forms.kinds().items()
    }
