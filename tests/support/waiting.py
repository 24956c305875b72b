import time

PATIENCE_S = 40


def until(condition, what="the condition", patience_s=PATIENCE_S):
    """Gives the first truthy result of `condition`."""
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result
