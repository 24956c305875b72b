"""No message is lost: accepted = ended + waiting + dead letters + counted evictions."""

from collections import Counter

from .daemon import ENDED

_LETTER_CODES = ("engine_error", "run_died", "redeployed", "unreadable")


def _earned_a_letter(run):
    error = run["error"] or {}
    never_ran = run["status"] == "dropped" and error["code"] != "skipped"
    return never_ran or error.get("code") in _LETTER_CODES or "attempts" in error


def check_books(daemon, accepted=None, discarded=0):
    """Holds the counters against the lists of runs and letters, and gives the books.

    For a daemon at rest, whose retention has removed no run that had a letter. `accepted` is how many messages the
    test knows were taken, inside ones too; `discarded` is how many letters it has discarded.
    """
    runs, letters = daemon.items("/api/runs"), daemon.items("/api/dead-letters")
    counted = daemon.get("/api/usage")["messages"]
    lettered = {run["id"] for run in runs if _earned_a_letter(run)}
    waiting = sum(run["status"] not in ENDED for run in runs)
    books = {
        "ended": len(runs) - waiting - len(lettered) + counted["removed_by_age"] + counted["removed_for_room"],
        "waiting": waiting,
        "dead_letters": len(letters),
        "evicted": counted["dead_letters_evicted"],
    }
    assert sum(books.values()) + discarded == counted["accepted"], (books, counted)
    assert accepted in (None, counted["accepted"]), (accepted, counted)
    assert len({letter["run"] for letter in letters} & lettered) == len(letters) == counted["dead_letters"]
    assert Counter(run["status"] for run in runs) == +Counter(daemon.counts())
    return books
