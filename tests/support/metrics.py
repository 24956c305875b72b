"""Reading a daemon's /metrics."""

from prometheus_client.parser import text_string_to_metric_families


def metric(daemon, name, **labels):
    """The sum of the series of `name` that have these labels, or None if there is none. `fuseway_` is optional."""
    reply = daemon.client.get("/metrics")
    assert reply.status_code == 200, reply.text
    name = "fuseway_" + name.removeprefix("fuseway_")
    values = [
        sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None
