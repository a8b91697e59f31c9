"""The kinds of answer: a page, a toast that reports an action, a dialog, and an error."""

from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ...bus.quantities import format_size
from ...operations.chain_role import on_error_fate
from ...operations.documents import to_json
from ...operations.sources import OUT_OF_REACH, without_causes
from ...operations.stats import Stats
from ...operations.wording import compact_count, counted, key_name, rate, short_name
from . import payload_tree, source_code, wording
from .links import Links

Tone = Literal["success", "warning", "danger"]

templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent.parent.parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    compact_count=compact_count,
    counted=counted,
    duration=wording.duration,
    excerpt=source_code.excerpt,
    iso_time=wording.iso_time,
    json=lambda view: to_json(view).decode(),
    key_name=key_name,
    on_error_fate=on_error_fate,
    rate=rate,
    module_of=wording.module_of,
    python=source_code.python,
    relative_time=wording.relative_time,
    sentence=wording.sentence,
    short_name=short_name,
    short_path=wording.short_path,
    size=format_size,
    split_at_ids=wording.split_at_ids,
    tree_of=payload_tree.tree_of,
)


def page(
    request: Request,
    template: str,
    *,
    status: int = 200,
    missing: tuple[str, ...] = (),
    stats: Stats | None = None,
    **context: Any,
) -> Response:
    """A page inside the navigation. It reads the store, so call it from a plain `def` endpoint."""
    stats = stats or request.state.operations.stats()
    missing += stats.missing
    return _html(
        request,
        template,
        status,
        stats=stats,
        now=stats.at,
        missing=list(without_causes(missing) if request.state.viewer.read_only else dict.fromkeys(missing)),
        navigation=request.state.navigation,
        switches=request.state.switches,
        **context,
    )


def toast(
    request: Request,
    text: str,
    *,
    tone: Tone = "success",
    status: int = 200,
    link: tuple[str, str] | None = None,
    undo: tuple[str, dict[str, str]] | None = None,
) -> Response:
    """The answer to an action. `link` is a label and a URL; `undo` is a path and the values to post to it."""
    if link and request.headers.get("HX-Current-URL", "").endswith(link[1]):
        link = None
    response = _html(request, "toast.html", status, text=text, tone=tone, link=link, undo=undo)
    response.headers.update({"HX-Retarget": "#toasts", "HX-Reswap": "beforeend"})
    return response


def dialog(request: Request, template: str, **context: Any) -> Response:
    """A question to ask before an action."""
    response = _html(request, template, 200, **context)
    response.headers.update({"HX-Retarget": "#dialogs", "HX-Reswap": "innerHTML"})
    return response


def error_page(request: Request, status: int, message: str) -> Response:
    """Reads nothing from the store, whose failure may be the error."""
    if status == HTTPStatus.SERVICE_UNAVAILABLE and request.state.viewer.read_only:
        message = OUT_OF_REACH
    if request.method == "POST" and "HX-Request" in request.headers:
        return toast(request, message, tone="danger", status=status)
    return _html(request, "error.html", status, phrase=HTTPStatus(status).phrase, message=message)


def _html(request: Request, template: str, status: int, **context: Any) -> Response:
    links, viewer = Links.of(request), request.state.viewer
    text = templates.get_template(template).render(links=links, viewer=viewer, status=status, **context)
    # A payload or an error can hold a lone surrogate, which UTF-8 refuses.
    return HTMLResponse(text.encode(errors="backslashreplace"), status)
