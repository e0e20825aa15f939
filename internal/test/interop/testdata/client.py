"""Carries out a job with the official Python SDK: see client/job_test.go."""

import asyncio
import sys
from typing import Literal

import httpx2
from mcp import Client
from mcp.client.oauth import BearerAuth, BrowserAuth, RegisteredClient, ServerSettings
from mcp.types import CallToolRequestParams, CallToolResult, Tool
from pydantic import BaseModel


class Job(BaseModel):
    url: str
    era: Literal["modern", "legacy"]
    key: str = ""
    browser: str = ""
    document: str | None = None
    client: RegisteredClient | None = None
    calls: list[CallToolRequestParams]


class Report(BaseModel):
    revision: str
    tools: list[Tool]
    results: list[CallToolResult]


async def carry_out(job: Job) -> Report:
    async def open_url(page: str) -> None:
        async with httpx2.AsyncClient(timeout=None) as http:
            callback = await http.post(job.browser, content=page)
            await http.get(callback.text)

    sign_in = BrowserAuth(
        "interop",
        open_url=open_url,
        client_metadata_url=job.document,
        server_settings={job.url: ServerSettings(client=job.client)},
    )
    auth = BearerAuth(job.key) if job.key else sign_in
    mode = "auto" if job.era == "modern" else "legacy"
    async with Client(job.url, mode=mode, auth=auth) as client:
        listed = await client.list_tools()
        results = [await client.call_tool(c.name, c.arguments) for c in job.calls]
        return Report(
            revision=client.protocol_version, tools=listed.tools, results=results
        )


if __name__ == "__main__":
    report = asyncio.run(carry_out(Job.model_validate_json(sys.argv[1])))
    print(report.model_dump_json(by_alias=True, exclude_none=True))
