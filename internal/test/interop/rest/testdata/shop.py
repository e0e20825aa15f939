"""A FastAPI service. Each route notes what FastAPI parsed for it, and /parsed gives the notes."""

import base64
import json
import sys
from collections.abc import Callable, Coroutine
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal

import uvicorn
from fastapi import (
    Cookie,
    Depends,
    FastAPI,
    Form,
    Header,
    HTTPException,
    Query,
    Request,
    Response,
    UploadFile,
)
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader
from pydantic import BaseModel, Field, field_validator

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


class ExactRequest(Request):
    async def json(self) -> object:
        return json.loads(await self.body(), parse_float=Decimal)


class ExactRoute(APIRoute):
    """Keeps a body's decimals from becoming floats."""

    def get_route_handler(
        self,
    ) -> Callable[[Request], Coroutine[object, object, Response]]:
        handler = super().get_route_handler()

        async def exact(request: Request) -> Response:
            return await handler(ExactRequest(request.scope, request.receive))

        return exact


def check_key(key: Annotated[str, Depends(APIKeyHeader(name="X-Api-Key"))]) -> None:
    if key != sys.argv[2]:
        raise HTTPException(401)


app = FastAPI(
    generate_unique_id_function=lambda route: route.name,
    dependencies=[Depends(check_key)],
    telemetry={"tracing": False, "metrics": False, "logs": False},
)
app.router.route_class = ExactRoute
notes: list[str] = []


def note(route: str, *values: object) -> None:
    notes.append(f"{route}({', '.join(map(repr, values))})")


@app.get("/parsed", include_in_schema=False)
def parsed() -> list[str]:
    taken, notes[:] = notes[:], []
    return taken


class Status(StrEnum):
    OPEN = "open"
    PAID = "paid"


class Order(BaseModel):
    id: str
    note: str | None = None

    @field_validator("note")
    @classmethod
    def is_quiet(cls, note: str | None) -> str | None:
        if note and note.isupper():
            raise ValueError("do not shout")
        return note


@app.get("/orders")
def list_orders(
    request: Request,
    response: Response,
    tag: Annotated[list[str] | None, Query()] = None,
    status: Status | None = None,
    gift: bool | None = None,
    page: int = 1,
) -> list[Order]:
    note("list_orders", tag, status, gift, page)
    if page == 1:
        following = request.url.include_query_params(page=2)
        response.headers["Link"] = f'<{following}>; rel="next"'
    return [Order(id=str(page))]


@app.post("/orders", status_code=303)
def create_order(order: Order) -> RedirectResponse:
    note("create_order", order)
    return RedirectResponse(f"/orders/{order.id}", 303)


@app.get("/orders/export")
def export_orders() -> None:
    note("export_orders")


@app.get("/orders/{id}")
def get_order(
    id: str,
    x_trace: Annotated[str | None, Header()] = None,
    region: Annotated[str | None, Cookie()] = None,
) -> Order:
    note("get_order", id, x_trace, region)
    if id == "missing":
        raise HTTPException(404, "no such order")
    return Order(id=id)


@app.post("/orders/{id}")
def replace_order(
    id: str, order: Order, version: Annotated[int | None, Query(alias="id")] = None
) -> Order:
    note("replace_order", id, version, order)
    return order


@app.post("/orders/{id}/refund")
def refund_order(id: str) -> None:
    note("refund_order", id)


@app.delete("/orders/{id}", status_code=204)
def delete_order(id: str) -> None:
    note("delete_order", id)


@app.get("/orders/{id}/label", response_class=Response)
def get_label(id: str) -> Response:
    note("get_label", id)
    return Response(base64.b64decode(PNG), media_type="image/png")


class Category(BaseModel):
    name: str
    children: list["Category"] = []


@app.put("/categories")
def put_categories(root: Category) -> Category:
    note("put_categories", root)
    return root


class Card(BaseModel):
    kind: Literal["card"]
    number: str


class Transfer(BaseModel):
    kind: Literal["transfer"]
    iban: str


class Payment(BaseModel):
    method: Annotated[Card | Transfer, Field(discriminator="kind")]


@app.post("/payments")
def pay(payment: Payment) -> None:
    note("pay", payment.method)


class Entry(BaseModel):
    serial: int
    amount: Decimal


@app.post("/ledger/{account}")
def book(account: int, rate: Decimal, entry: Entry) -> Response:
    note("book", account, rate, entry)
    # Pydantic would write the amount as a string.
    text = f'{{"serial": {entry.serial + 2}, "amount": {entry.amount}}}'
    return Response(text, media_type="application/json")


@app.post("/reviews")
def review(
    text: Annotated[str, Form()],
    stars: Annotated[int, Form()],
    topics: Annotated[list[str], Form()],
) -> None:
    note("review", text, stars, topics)


@app.post("/attachments")
def attach(
    title: Annotated[str, Form()],
    file: UploadFile,
    more: list[UploadFile] | None = None,
) -> None:
    files = [(f.filename, f.content_type, f.file.read()) for f in [file, *(more or [])]]
    note("attach", title, *files)


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
