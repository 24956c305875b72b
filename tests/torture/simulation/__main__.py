"""`bin/simulate`"""

import argparse
import logging
import math
import os
import sys
import time
from collections import Counter, deque
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context

from fuseway.actors.base.tuning import start_lean, tune_gc

from .books import Violation
from .bugs import BUGS
from .cluster.bugs import BUGS as CLUSTER_BUGS
from .cluster.run import ClusterSimulation
from .features import FEATURES
from .run import Simulation

_SEEDS_AT_ONCE = 20
_MOST_SHOWN = 30


def try_seeds(kind, seeds):
    failures, happened = [], Counter()
    for seed in seeds:
        try:
            happened += kind(seed).run().tally()
        except (Violation, Exception) as error:
            failures.append(f"seed {seed}: {error!r}")
    return len(seeds), failures, happened


def results(kind, seeds, jobs, end_at):
    """In order, and whatever was begun is finished, so the seeds that were tried have no gap."""
    size = max(min(_SEEDS_AT_ONCE, len(seeds) // (4 * jobs)), 1)
    with get_context("fork").Pool(jobs, tune_gc, maxtasksperchild=500) as pool:
        begun = deque()
        for at in range(0, len(seeds), size):
            if time.monotonic() >= end_at:
                break
            begun.append(pool.apply_async(try_seeds, (kind, seeds[at : at + size])))
            if len(begun) > 2 * jobs:
                yield begun.popleft().get()
        yield from (one.get() for one in begun)


def main():
    parser = argparse.ArgumentParser(prog="bin/simulate")
    parser.add_argument("--seeds", type=int, help="how many to try; 1000 unless this or --seconds is given")
    parser.add_argument("--seconds", type=float, help="begin no more seeds after this long")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one seed's history")
    parser.add_argument("--plant", choices=BUGS | CLUSTER_BUGS, help="plant a bug")
    parser.add_argument("--features", nargs="*", choices=FEATURES, help="switch on just these, in every seed")
    parser.add_argument("--cluster", action="store_true", help="several hosts, with replicated flows")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes; by default one a core")
    options = parser.parse_args()
    in_cluster = options.cluster or options.plant in CLUSTER_BUGS
    if in_cluster and options.features is not None:
        parser.error("a cluster's seeds have no features")
    kind = ClusterSimulation if in_cluster else partial(Simulation, features=options.features)
    logging.disable()
    start_lean()
    with (BUGS | CLUSTER_BUGS)[options.plant]() if options.plant else nullcontext():
        if options.replay is not None:
            kind(options.replay, trace=print).run()
            print("The books balance.")
            return
        began, tried, failed, happened = time.monotonic(), 0, 0, Counter()
        seeds = range(options.first, options.first + (options.seeds or (10**12 if options.seconds else 1000)))
        for number, failures, seen in results(kind, seeds, options.jobs, began + (options.seconds or math.inf)):
            for failure in failures[: max(_MOST_SHOWN - failed, 0)]:
                print(failure, flush=True)
            tried, failed, happened = tried + number, failed + len(failures), happened + seen
    print(", ".join(f"{number:,} {what}" for what, number in happened.most_common()))
    took = f"in {time.monotonic() - began:.0f} s; the next seed is {options.first + tried}"
    print(f"{tried:,} seeds, {failed:,} failed, {took}")
    sys.exit(bool(failed))


main()
