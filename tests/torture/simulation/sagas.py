"""What must hold of the steps that have an `undo`, as their partner sees them."""

from collections import defaultdict

from fuseway.engine.records.journal import DONE

UNDOES = {"unbook": "book", "unhold": "hold"}
STEPS = {*UNDOES, *UNDOES.values()}


class Sagas:
    def __init__(self, require):
        self._require = require
        self._keys = defaultdict(list)
        self._taken_back = set()
        self.began_undoing = set()

    def call(self, run, step, key):
        keys = self._keys[run.id, step]
        self._require(key not in self._taken_back, "the key of an undone call was used again")
        if step in UNDOES:
            self._require(self._keys[run.id, UNDOES[step]], "a step was undone that had not happened")
            self._taken_back.add(self._keys[run.id, UNDOES[step]][-1])
            self.began_undoing.add(run.id)
        elif keys and keys[-1] != key:
            self._require(keys[-1] in self._taken_back, "a call that was not undone got another key")
        keys.append(key)

    def committed(self, before, run):
        if (run.error or {}).get("code") == "emergency_stop":
            self._require(not run.undone and (before.undoing or not run.undoing), "the stop undid a run")

    def audit(self, run, records):
        done = [label for label, mark, _ in records if mark == DONE and label in STEPS]
        undone = [UNDOES[label] for label in done if label in UNDOES]
        owed = [label for label in reversed(done) if label not in UNDOES]
        self._require(undone == owed[: len(undone)], "steps were not undone newest first")
        self._require(not run.undone or undone == owed, "an undone run left a step standing")
        self._require(run.status != "completed" or not undone, "a run completed with a step undone")
        failed_at_a_step = run.status == "failed" and run.error["step"] and run.error["code"] != "undo_failed"
        self._require(not failed_at_a_step or undone == owed, "a failed run was not undone")
