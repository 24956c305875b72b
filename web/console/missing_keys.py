"""The keys that a map lacks, and the failed runs that each blocks."""

from collections.abc import Iterator
from itertools import islice

from ...actors.host import Host
from ...actors.state.finding import true_blocked
from ...engine.data.values import Json
from ...storage.store import Tx
from ...storage.tables import maps, runs
from ..base.every_host import question
from ..base.merging import Row
from ..base.privacy import Sight

_MOST_RUNS = 100


def missing_keys(tx: Tx, sight: Sight, name: str, stale: frozenset[str]) -> Iterator[dict[str, Json]]:
    """A missing key is a run's data, so it shows only to those who may see that run's."""
    for key in maps.blocking_keys(tx, name):
        ids = list(islice(true_blocked(tx, name, key, stale), _MOST_RUNS + 1))
        if first := next((run for its_id in ids if (run := runs.get(tx, its_id)) and sight.of_data(run.flow)), None):
            count = {"runs": min(len(ids), _MOST_RUNS), "more": len(ids) > _MOST_RUNS}
            yield count | {"key": key, "run": first.id, "saved": bool(maps.get(tx, name, key))}


@question
def missing_keys_here(host: Host, sight: Sight, name: str, most: int) -> list[Row]:
    with host.store.reading() as tx:
        return list(islice(missing_keys(tx, sight, name, host.cluster.stale_flows()), most))


@question
def blocking_maps(host: Host, sight: Sight) -> list[str]:
    with host.store.reading() as tx:
        # Only a member who may see data can get a key, so the others are spared the search.
        candidates = maps.blocking_names(tx) if sight.member.sees_data(sealed=False) else iter(())
        return [name for name in candidates if any(missing_keys(tx, sight, name, host.cluster.stale_flows()))]
