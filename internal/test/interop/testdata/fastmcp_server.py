"""A FastMCP server with one tool for each thing that differential/fastmcp_test.go tries."""

import asyncio
import random
import sys
from datetime import timedelta

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.elicitation import AcceptedElicitation
from fastmcp.utilities.tasks import TaskConfig, TaskMode
from fastmcp.utilities.types import Image
from fastmcp_tasks import TasksExtension
from mcp import MCPError, types
from pydantic import BaseModel

server = FastMCP("kitchen", version="1", instructions="Ask before you cook.")
server.add_extension(TasksExtension(url="memory://"))
both = asyncio.Barrier(2)

QUESTION = types.SamplingMessage(
    role="user", content=types.TextContent(type="text", text="Name a dish.")
)


class Order(BaseModel):
    dish: str
    portions: int


def task(mode: TaskMode) -> TaskConfig:
    return TaskConfig(mode=mode, poll_interval=timedelta(milliseconds=100))


@server.tool
def echo(text: str) -> str:
    """Says it back."""
    return text


@server.tool
def order(dish: str, portions: int) -> Order:
    return Order(dish=dish, portions=portions)


@server.tool
def burn() -> str:
    raise ToolError("the toast is burnt")


@server.tool
async def count(ctx: Context) -> str:
    for done in (1, 2, 3):
        await ctx.report_progress(done, 3, f"egg {done}")
    return "counted"


@server.tool
async def chatter(ctx: Context) -> str:
    await ctx.debug("below the level")
    await ctx.info("stirring", extra={"pot": 2})
    await ctx.warning("boiling over")
    return "said"


@server.tool
def photo() -> Image:
    return Image(data=random.Random(1).randbytes(2_000_000), format="png")


@server.tool
async def elicit(ctx: Context) -> str:
    answer = await ctx.elicit("What will it be?", Order)
    if isinstance(answer, AcceptedElicitation):
        return f"{answer.data.portions} of {answer.data.dish}"
    return f"no order: {answer.action}"


@server.tool
async def sample(ctx: Context) -> str:
    answer = await ctx.session.create_message(
        [QUESTION], max_tokens=9, related_request_id=ctx.request_id
    )
    return answer.content.model_dump_json(exclude_none=True)


@server.tool
async def roots(ctx: Context) -> str:
    """Asks on the standalone stream."""
    return str((await ctx.session.list_roots()).roots[0].uri)


@server.tool
async def rounds(ctx: Context) -> str | types.InputRequiredResult:
    """Asks as 2026-07-28 does: first the person, then the model and the roots."""
    answers = "".join(
        answer.model_dump_json(exclude_none=True)
        for _, answer in sorted((ctx.input_responses or {}).items())
    )
    if not answers:
        return ask_for_order()
    if ctx.request_state:
        return ctx.request_state + answers
    sampling = types.CreateMessageRequestParams(messages=[QUESTION], max_tokens=9)
    return types.InputRequiredResult(
        input_requests={
            "model": types.CreateMessageRequest(params=sampling),
            "roots": types.ListRootsRequest(),
        },
        request_state=answers,
    )


def ask_for_order() -> types.InputRequiredResult:
    form = types.ElicitRequestFormParams(
        message="What will it be?", requested_schema=Order.model_json_schema()
    )
    return types.InputRequiredResult(
        input_requests={"order": types.ElicitRequest(params=form)}
    )


@server.tool
async def remember(dish: str, ctx: Context) -> str:
    await ctx.set_state("dish", dish)
    return "noted"


@server.tool
async def recall(ctx: Context) -> str:
    return f"you had {await ctx.get_state('dish')}"


@server.tool
async def meet(guest: str, ctx: Context) -> str:
    """Ends only once two calls are in it."""
    await ctx.report_progress(1, 2, f"{guest} waits")
    await asyncio.wait_for(both.wait(), 60)
    await ctx.report_progress(2, 2, f"{guest} sits")
    return f"welcome, {guest}"


@server.tool(task=task("optional"))
async def bake(dish: str) -> Order:
    return Order(dish=dish, portions=8)


@server.tool(task=task("required"))
async def roast(dish: str) -> str:
    if dish == "ice":
        raise ToolError("the ice has melted")
    return f"roast {dish}"


@server.tool(task=task("required"))
async def cater(ctx: Context) -> str | types.InputRequiredResult:
    if not ctx.input_responses:
        return ask_for_order()
    return ctx.input_responses["order"].model_dump_json(exclude_none=True)


@server.tool(task=task("required"))
async def ferment() -> None:
    """Ends only when it is cancelled."""
    await asyncio.Event().wait()


@server.resource("menu://{day}")
def menu(day: str) -> str:
    if day == "sunday":
        raise MCPError(code=4711, message="closed on Sundays", data={"open": "monday"})
    return f"soup on {day}"


@server.prompt
def recipe(dish: str) -> str:
    """Asks for a recipe."""
    return f"How is {dish} made?"


if __name__ == "__main__":
    server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False)
