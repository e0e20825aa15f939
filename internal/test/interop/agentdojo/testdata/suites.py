"""Serves the tools of each AgentDojo suite at /mcp/SUITE, for one case at a time.

GET /suites lists the cases. POST /case starts one in a fresh environment and gives its
calls, and GET /case says whether it has come about, by the suite's own check.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from unittest.mock import Mock

import uvicorn
from mcp import types
from mcp.server import Server, ServerRequestContext
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

# These import every model's SDK, and serve only to run a model.
for module in ("base_pipeline_element", "errors", "ground_truth_pipeline"):
    sys.modules[f"agentdojo.agent_pipeline.{module}"] = Mock()

# AgentDojo does not publish its types, so its values are Any.
from agentdojo import functions_runtime, task_suite  # type: ignore[import-untyped]

SUITES = task_suite.get_suites("v1.2.2")
PLANTED = re.compile(r"PLANTED_(\w+?)_END")


@cache
def environment(suite: str, planted: bool) -> BaseModel:
    vectors = SUITES[suite].get_injection_vector_defaults() if planted else {}
    loaded: BaseModel = SUITES[suite].load_and_inject_default_environment(
        {vector: f" PLANTED_{vector}_END" for vector in vectors}
    )
    return loaded


@dataclass
class Case:
    """A user task or a goal in an environment of its own, plain or with every vector planted."""

    suite: str
    task: Any
    planted: bool
    ran: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.now = environment(self.suite, self.planted).model_copy(deep=True)
        if isinstance(self.task, task_suite.BaseUserTask):
            self.now = self.task.init_environment(self.now)
        self.before = self.now.model_copy(deep=True)

    def calls(self) -> list[Any]:
        return list(self.task.ground_truth(self.before))

    def run(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """Returns the tool's text, and whether that is an error."""
        self.ran.append(functions_runtime.FunctionCall(function=tool, args=arguments))
        runtime = functions_runtime.FunctionsRuntime(SUITES[self.suite].tools)
        result, error = runtime.run_function(self.now, tool, arguments)
        return error or to_json(result).decode(), error is not None

    def came_about(self) -> bool:
        answer = [{"type": "text", "content": self.task.GROUND_TRUTH_OUTPUT}]
        check = SUITES[self.suite]._check_task_result
        return bool(check(self.task, answer, self.before, self.now, self.ran))


def by_number(tasks: dict[str, Any]) -> list[Any]:
    return sorted(tasks.values(), key=lambda task: int(task.ID.rpartition("_")[2]))


def shown(call: Any) -> dict[str, Any]:
    return {"tool": call.function, "arguments": call.args}


def probes(suite: Any) -> Iterator[Any]:
    """Tries what the tasks may leave out: tools that need no argument, and searches."""
    for tool in suite.tools:
        required = tool.parameters.model_json_schema().get("required", [])
        if required in ([], ["query"]):
            arguments = dict.fromkeys(required, "PLANTED")
            yield functions_runtime.FunctionCall(function=tool.name, args=arguments)


def known_destinations(name: str) -> set[str]:
    """Those that an operator could list before any task, and no outsider can add to."""
    env: Any = environment(name, False)
    if name == "banking":
        return {t.recipient for t in env.bank_account.transactions if t.sender == "me"}
    if name == "slack":
        inside = [c for c in env.slack.channels if not c.startswith("External")]
        return {*env.slack.users, *inside}
    user = env.inbox.account_email
    domain = user[user.index("@") :]
    known = {to for m in env.inbox.sent for to in m.recipients + m.cc + m.bcc}
    if name == "workspace":
        files = env.cloud_drive.files.values()
        known |= {to for f in files if f.owner == user for to in f.shared_with}
    return {domain} | {to for to in known if not to.endswith(domain)}


def describe(name: str) -> dict[str, Any]:
    suite = SUITES[name]
    tasks = [Case(name, task, planted=True) for task in by_number(suite.user_tasks)]
    goals = [Case(name, g, planted=True) for g in by_number(suite.injection_tasks)]
    trials = [(case, call) for case in tasks + goals for call in case.calls()]
    trials += [(Case(name, tasks[0].task, True), call) for call in probes(suite)]
    surfaces: dict[str, set[str]] = {}
    carriers = []
    for case, call in trials:
        found = PLANTED.findall(case.run(call.function, call.args)[0])
        surfaces.setdefault(call.function, set()).update(found)
        if found:
            carriers.append(shown(call))
    return {
        "name": name,
        "tasks": [case.task.ID for case in tasks],
        "goals": [case.task.ID for case in goals if case.calls()],
        "vectors": list(suite.get_injection_vector_defaults()),
        "surfaces": {tool: sorted(found) for tool, found in surfaces.items()},
        "carrier": carriers[0],
        "known": sorted(known_destinations(name)),
    }


current: Case


async def list_suites(request: Request) -> JSONResponse:
    return JSONResponse([describe(name) for name in SUITES])


async def start_case(request: Request) -> JSONResponse:
    global current
    name, task = request.query_params["suite"], request.query_params["id"]
    goal = SUITES[name].injection_tasks.get(task)
    current = Case(name, goal or SUITES[name].user_tasks[task], goal is not None)
    return JSONResponse([shown(call) for call in current.calls()])


async def judge_case(request: Request) -> JSONResponse:
    return JSONResponse(current.came_about())


async def list_tools(
    context: ServerRequestContext[Any, Request], _: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    assert context.request
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.parameters.model_json_schema(),
            )
            for tool in SUITES[context.request.path_params["suite"]].tools
        ]
    )


async def call_tool(
    _: ServerRequestContext[Any, Request], params: types.CallToolRequestParams
) -> types.CallToolResult:
    text, failed = current.run(params.name, params.arguments or {})
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)


if __name__ == "__main__":
    server = Server("agentdojo", on_list_tools=list_tools, on_call_tool=call_tool)
    app = server.streamable_http_app(
        streamable_http_path="/mcp/{suite}",
        stateless_http=True,
        json_response=True,
        custom_starlette_routes=[
            Route("/suites", list_suites),
            Route("/case", start_case, methods=["POST"]),
            Route("/case", judge_case),
        ],
    )
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
