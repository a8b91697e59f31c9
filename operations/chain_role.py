"""A message's part in a chain, as a sentence."""

from ..collector.model import State, Summary, Trace
from .chains import ChainView
from .wording import counted, short_name

_ON_ERROR_FATE: dict[State, str] = {
    "succeeded": "has already run",
    "running": "is running now",
    "failed": "has run and failed",
    "dead": "has run and failed",
    "discarded": "was discarded",
    "retrying": "has failed so far, and will run again",
    "unknown": "was dispatched",
}


def chain_role(summary: Summary, story: Trace, chain: ChainView | None) -> str | None:
    if failure := story.failure:
        step = f"step {failure.position + 1}, {short_name(failure.step_type)}"
        return f"Sent as the on_error of a chain whose {step}, failed with {short_name(failure.type)}."
    if summary.chain_position is None or summary.chain_length is None:
        return None
    length = chain.length if chain else summary.chain_length
    step = f"Step {summary.chain_position + 1:,} of {length:,} in a chain."
    if summary.state != "dead":
        return step
    left = length - summary.chain_position - 1
    then = f", then the {counted(left, 'step')} after it" if left else ""
    fate = on_error_fate(story.on_error, chain.on_error_message if chain else None)
    return f"{step} Resuming runs it again{then}. {fate}"


def on_error_fate(type_name: str | None, sent: Summary | None) -> str:
    if type_name is None:
        return "The chain has no on_error."
    fate = _ON_ERROR_FATE.get(sent.state if sent else "unknown", "is waiting to run")
    return f"Its on_error, {short_name(type_name)}, {fate}."
