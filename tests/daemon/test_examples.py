import shutil
from datetime import datetime
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
INPUTS = {"orders": {"qty": 3, "price": 5}, "invoice": {}, "reminder": {"after": "100ms"}}


def test_each_example_completes_from_its_webhook(daemon):
    shutil.copytree(EXAMPLES, daemon.folder, dirs_exist_ok=True)
    daemon.start()
    assert daemon.get("/api/status")["problems"] == []
    runs = {flow["name"]: daemon.hook(flow["name"], INPUTS[flow["name"]]) for flow in daemon.items("/api/flows")}
    outputs = {name: daemon.wait(run, "completed")["output"] for name, run in runs.items()}

    assert outputs["orders"] == {"total": 15, "approved": True}
    assert str(outputs["invoice"]["gross"]) == "29.74"
    asked, answered = (datetime.fromisoformat(outputs["reminder"][key]) for key in ("asked_at", "answered_at"))
    assert asked < answered
    large = daemon.wait(daemon.hook("orders", {"qty": 300, "price": 5}), "completed")
    assert large["output"] == {"total": 1500, "approved": False}
