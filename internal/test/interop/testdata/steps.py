"""Runs a script with the official Python SDK: see differential/script_test.go."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Literal

import httpx2
from mcp import Client, MCPError, types
from mcp.client.extension import ClaimContext, ClientExtension, ResultClaim
from mcp.client.session import ClientRequestContext
from mcp.client.streamable_http import (
    DEFAULT_MAX_SSE_EVENT_SIZE,
    streamable_http_client,
)
from pydantic import BaseModel, ConfigDict, Field, JsonValue

Object = dict[str, JsonValue]


class Step(BaseModel):
    client: str
    method: Literal[
        "connect", "tools/list", "tools/call", "resources/read", "prompts/get"
    ]
    name: str
    arguments: Object = {}
    answer: types.ElicitResult = types.ElicitResult(action="cancel")
    task: Literal["finish", "cancel"] | None = None


class Script(BaseModel):
    url: str
    era: Literal["modern", "legacy"]
    key: str
    runs: bool
    log_level: Literal["info"] | None = Field(None, alias="logLevel")
    steps: list[list[Step]]


class Observation(BaseModel):
    progress: list[Object] = []
    logs: list[Object] = []
    questions: list[Object] = []
    task: Object | None = None
    statuses: list[str] = []
    result: Object | None = None
    error: Object | None = None


def dump(model: BaseModel) -> Object:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class Task(types.Result):
    model_config = ConfigDict(extra="allow")
    task_id: str
    status: str
    poll_interval_ms: int = 1000


class CreatedTask(Task):
    result_type: Literal["task"]


class PolledTask(Task):
    result: types.CallToolResult | None = None
    error: types.ErrorData | None = None
    input_requests: dict[str, types.ElicitRequest] = Field(default_factory=dict)


class TaskParams(types.RequestParams):
    task_id: str
    input_responses: dict[str, types.ElicitResult] | None = None


class TaskRequest(types.Request[TaskParams, str]):
    name_param = "taskId"


class Host(ClientExtension):
    """The application around one client: it answers the server's questions, and notes
    what arrives during a step. The SDK has no tasks, so it is that extension too."""

    identifier = "io.modelcontextprotocol/tasks"

    def __init__(self, script: Script, step: Step) -> None:
        self.script, self.step, self.seen = script, step, Observation()

    async def connect(self, stack: AsyncExitStack) -> None:
        script, bare = self.script, self.step.client == "bare"
        http = await stack.enter_async_context(httpx2.AsyncClient(timeout=120))
        if script.key:
            http.headers["Authorization"] = f"Bearer {script.key}"
        if script.runs:
            http.headers["Mcpgate-Run"] = f"{os.getpid()}-{self.step.client}"
        # In the older era FastMCP streams every reply, and the image passes the default bound.
        bound = DEFAULT_MAX_SSE_EVENT_SIZE if script.era == "modern" else None
        self.client = Client(
            streamable_http_client(
                script.url, http_client=http, max_sse_event_size=bound
            ),
            mode="auto" if script.era == "modern" else "legacy",
            read_timeout_seconds=60,
            log_level=script.log_level,
            logging_callback=self.log,
            elicitation_callback=None if bare else self.elicit,
            sampling_callback=None if bare else self.sample,
            list_roots_callback=None if bare else self.list_roots,
            extensions=[self] if script.era == "modern" and not bare else [],
        )
        await stack.enter_async_context(self.client)
        if script.log_level and self.client.protocol_version != "2026-07-28":
            await self.client.set_logging_level(script.log_level)

    async def elicit(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        self.seen.questions.append(dump(params))
        return self.step.answer

    async def sample(
        self, context: ClientRequestContext, params: types.CreateMessageRequestParams
    ) -> types.CreateMessageResult:
        self.seen.questions.append(dump(params))
        text = types.TextContent(type="text", text=f"sampled by {self.step.client}")
        return types.CreateMessageResult(
            role="assistant", model="scripted", content=text
        )

    async def list_roots(self, context: ClientRequestContext) -> types.ListRootsResult:
        """Not noted, since a server may ask between steps."""
        root = types.Root.model_validate({"uri": f"file:///roots/{self.step.client}"})
        return types.ListRootsResult(roots=[root])

    async def log(self, params: types.LoggingMessageNotificationParams) -> None:
        if self.script.log_level:
            self.seen.logs.append(dump(params))

    async def progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        self.seen.progress.append(
            {"progress": progress, "total": total, "message": message}
        )

    def claims(self) -> Sequence[ResultClaim[CreatedTask]]:
        return [ResultClaim(result_type="task", model=CreatedTask, resolve=self.follow)]

    async def follow(
        self, created: CreatedTask, context: ClaimContext
    ) -> types.CallToolResult:
        def request(
            method: str, answers: dict[str, types.ElicitResult] | None = None
        ) -> TaskRequest:
            params = TaskParams(task_id=created.task_id, input_responses=answers)
            return TaskRequest(method=method, params=params)

        send = context.session.send_request
        self.seen.task = dump(created)
        if self.step.task == "cancel":
            await send(request("tasks/cancel"), types.Result)
        while True:
            task = await send(request("tasks/get"), PolledTask)
            # How often a task is seen working depends on timing.
            if task.status not in ["working", *self.seen.statuses[-1:]]:
                self.seen.statuses.append(task.status)
            if task.error:
                raise MCPError(task.error.code, task.error.message, task.error.data)
            if task.status in ("completed", "cancelled"):
                return task.result or types.CallToolResult(content=[], is_error=True)
            if task.input_requests:
                answers = {
                    key: await self.elicit(context, question.params)
                    for key, question in task.input_requests.items()
                }
                await send(request("tasks/update", answers), types.Result)
            await asyncio.sleep(task.poll_interval_ms / 1000)

    async def perform(self) -> Object:
        client, step = self.client, self.step
        match step.method:
            case "connect":
                info = client.server_info
                return {
                    "revision": client.protocol_version,
                    "serverInfo": dump(info) if info else None,
                    "capabilities": dump(client.server_capabilities),
                    "instructions": client.instructions,
                }
            case "tools/list":
                return dump(await client.list_tools())
            case "tools/call":
                progress = None if step.task else self.progress
                return dump(
                    await client.call_tool(step.name, step.arguments, None, progress)
                )
            case "resources/read":
                return dump(await client.read_resource(step.name))
            case "prompts/get":
                texts = {name: str(value) for name, value in step.arguments.items()}
                return dump(await client.get_prompt(step.name, texts))

    async def observe(self, step: Step) -> Observation:
        self.step, self.seen = step, Observation()
        try:
            self.seen.result = await self.perform()
        except MCPError as error:
            self.seen.error = dump(error.error)
        return self.seen


async def run(script: Script) -> None:
    hosts: dict[str, Host] = {}
    transcript: list[Observation] = []
    async with AsyncExitStack() as stack:
        for together in script.steps:
            for step in together:
                if step.client not in hosts:
                    hosts[step.client] = Host(script, step)
                    await hosts[step.client].connect(stack)
            transcript += await asyncio.gather(
                *(hosts[step.client].observe(step) for step in together)
            )
        lines = (seen.model_dump_json(exclude_none=True) for seen in transcript)
        print(f"[{','.join(lines)}]")


if __name__ == "__main__":
    asyncio.run(run(Script.model_validate_json(sys.argv[1])))
