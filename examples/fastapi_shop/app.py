"""A shop on FastAPI and SQLAlchemy. An order and its messages commit together, or not at all."""

from typing import Annotated

from fastapi import FastAPI, Form, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.templating import Jinja2Templates
from messages import IN_STOCK, MarkFailed, ReserveStock, ShipOrder, bus, collector
from models import Order, sessions
from sqlalchemy import select

from buslens.bus import Chain
from buslens.dashboard import Toolbar

DEBUG = True

app = FastAPI(debug=DEBUG)
app.add_middleware(Toolbar, collector, enabled=DEBUG)
templates = Jinja2Templates("templates")


@app.get("/")
def list_orders(request: Request) -> Response:
    with sessions() as session:
        orders = session.scalars(select(Order).order_by(Order.id.desc()).limit(20)).all()
    return templates.TemplateResponse(request, "orders.html", {"orders": orders, "in_stock": IN_STOCK})


@app.post("/orders")
def place_order(item: Annotated[str, Form()]) -> Response:
    with sessions.begin() as session:
        session.add(order := Order(item=item.strip()))
        session.flush()
        bus.dispatch(Chain(ReserveStock(order.id), ShipOrder(order.id), on_error=MarkFailed(order.id)))
    return RedirectResponse("/", status_code=303)
