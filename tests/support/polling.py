"""Waiting for something to become true, with a deadline."""

import time


def wait_for(condition, what="the condition", *, timeout=120.0, interval=0.05):
    """Call `condition` until it gives something true, and return that.

    `what` names the thing awaited, for the error. It may be a function, which is called only on failure.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(interval)
    return result
