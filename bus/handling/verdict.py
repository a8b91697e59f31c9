"""Whether a failed attempt is tried again, and when. Pure."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ..diagnostics.failure import Failure
from ..errors import DecodingError, NoHandler, UnknownType
from ..quantities import format_duration, seconds
from ..signals import RetryCause
from .retry import Retry, RetryAfter

# A rolling deploy may yet bring a worker that knows the type.
UNKNOWN_TYPE_PATIENCE = 300.0
UNKNOWN_TYPE_WAIT = 15.0
# After this many deferrals a wait is at least a second, so that `RetryAfter(0)` cannot spin for days.
QUICK_DEFERRALS = 10

Fault = tuple[Failure, BaseException]


class Standing(Struct, frozen=True):
    """What a message has used up before this attempt."""

    retries_used: int = 0
    deferrals: int = 0
    deferred_for: float = 0.0
    unknown_for: float = 0.0
    can_wait: bool = True
    """False in the caller, where every retry is at once and `RetryAfter` uses one up."""


class Verdict(Struct, frozen=True):
    cause: RetryCause | None
    """None when the failure is final."""
    reason: str
    wait: float = 0.0
    given_up: tuple[Failure, ...] = ()


def judge(faults: Sequence[Fault], retry: Retry, standing: Standing, now: float) -> Verdict:
    """Each fault is judged alone, and the longest wait wins, so their order does not matter."""
    final: list[tuple[Failure, str]] = []
    retried: list[Verdict] = []
    for failure, error in faults:
        verdicts = [_judge_one(leaf, retry, standing, now) for leaf in leaves(error)]
        if reasons := [verdict.reason for verdict in verdicts if verdict.cause is None]:
            final.append((failure, min(reasons)))
        else:
            retried += verdicts
    if not retried:
        return Verdict(None, min(reason for _, reason in final))
    leading = min(retried, key=lambda verdict: (verdict.cause != "failure", verdict.reason))
    wait = max(verdict.wait for verdict in retried)
    return Verdict(leading.cause, leading.reason, wait, tuple(failure for failure, _ in final))


def _judge_one(error: BaseException, retry: Retry, standing: Standing, now: float) -> Verdict:
    if isinstance(error, UnknownType):
        if standing.unknown_for >= UNKNOWN_TYPE_PATIENCE:
            return Verdict(None, "no worker knows its type")
        return Verdict("unknown_type", "the worker does not know its type", UNKNOWN_TYPE_WAIT)
    if isinstance(error, DecodingError):
        return Verdict(None, "it cannot be decoded")
    if isinstance(error, NoHandler):
        return Verdict(None, "no handler was found")
    if not retry.allows(error):
        return Verdict(None, f"{type(error).__name__} is never retried")
    if isinstance(error, RetryAfter) and standing.can_wait:
        return _judge_deferral(error, retry, standing, now)
    if standing.retries_used >= retry.max_retries:
        spent = {0: "it has no retries", 1: "its one retry is used", 2: "both retries are used"}
        return Verdict(None, spent.get(retry.max_retries, f"all {retry.max_retries} retries are used"))
    reason = f"retry {standing.retries_used + 1} of {retry.max_retries}"
    return Verdict("failure", reason, retry.backoff(standing.retries_used) if standing.can_wait else 0.0)


def _judge_deferral(request: RetryAfter, retry: Retry, standing: Standing, now: float) -> Verdict:
    wait = request.wait(now)
    if wait is None:
        wait = retry.backoff(standing.deferrals)
    if standing.deferrals >= QUICK_DEFERRALS:
        wait = max(wait, 1.0)
    deadline = seconds(retry.deadline, "deadline")
    if standing.deferred_for + wait > deadline:
        return Verdict(None, f"waiting again would pass its deadline of {format_duration(deadline)}")
    return Verdict("retry_after", "its handler asked to run later", wait)


def leaves(error: BaseException) -> Iterator[BaseException]:
    """A task group wraps what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from leaves(member)
    else:
        yield error
