"""The keys that a map lacks, and the failed runs that each blocks."""

from collections.abc import Iterator
from itertools import islice

from ...engine.data.values import Json
from ...storage.store import Tx
from ...storage.tables import maps, runs
from ..base.privacy import Sight

_MOST_RUNS = 100


def missing_keys(tx: Tx, sight: Sight, name: str) -> Iterator[dict[str, Json]]:
    """A missing key is a run's data, so it shows only to those who may see that run's."""
    for key in maps.blocking_keys(tx, name):
        ids = list(islice(maps.blocked(tx, name, key), _MOST_RUNS + 1))
        if first := next((run for its_id in ids if (run := runs.get(tx, its_id)) and sight.of_data(run.flow)), None):
            count = {"runs": min(len(ids), _MOST_RUNS), "more": len(ids) > _MOST_RUNS}
            yield count | {"key": key, "run": first.id, "saved": bool(maps.get(tx, name, key))}
