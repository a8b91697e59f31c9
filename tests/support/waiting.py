import time


def wait_until(condition, timeout=30.0):
    """Poll until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still false after {timeout} s: {condition.__code__}")
        time.sleep(0.01)
    return value
