"""`bin/simulate`"""

import argparse
import logging
import sys
import time
from collections import Counter
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context

from .books import Violation
from .bugs import BUGS
from .cluster.bugs import BUGS as CLUSTER_BUGS
from .cluster.run import ClusterSimulation
from .run import Simulation


def try_seed(kind, seed):
    try:
        simulation = kind(seed).run()
    except (Violation, Exception) as error:
        return seed, repr(error), Counter()
    return seed, None, simulation.tally()


def main():
    parser = argparse.ArgumentParser(prog="bin/simulate")
    parser.add_argument("--seeds", type=int, default=1000, help="how many to try")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one seed's history")
    parser.add_argument("--plant", choices=BUGS | CLUSTER_BUGS, help="plant a bug")
    parser.add_argument("--cluster", action="store_true", help="several hosts, with replicated flows")
    parser.add_argument("--jobs", type=int, help="how many processes; one for each core unless given")
    options = parser.parse_args()
    kind = ClusterSimulation if options.cluster or options.plant in CLUSTER_BUGS else Simulation
    logging.disable()
    with (BUGS | CLUSTER_BUGS)[options.plant]() if options.plant else nullcontext():
        if options.replay is not None:
            kind(options.replay, trace=print).run()
            print("The books balance.")
            return
        began, failures, happened = time.monotonic(), 0, Counter()
        with get_context("fork").Pool(options.jobs, maxtasksperchild=20) as pool:
            seeds = range(options.first, options.first + options.seeds)
            for seed, failure, seen in pool.imap(partial(try_seed, kind), seeds, 50 if kind is Simulation else 5):
                happened += seen
                failures += bool(failure)
                if failure and failures <= 30:
                    print(f"seed {seed}: {failure}", flush=True)
    print(", ".join(f"{number:,} {what}" for what, number in happened.most_common()))
    print(f"{options.seeds:,} seeds, {failures:,} failed, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(failures))


main()
