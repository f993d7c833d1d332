"""Drives `sandbox mcp` with the official client, which checks each result against its tool's output schema."""

import asyncio
import contextlib
import os
import random
import subprocess
from pathlib import Path

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


@contextlib.asynccontextmanager
async def server(*flags):
    parameters = StdioServerParameters(command="sandbox", args=["mcp", *flags], env=dict(os.environ))
    async with stdio_client(parameters) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield session


async def call(session, tool, progress=None, **arguments):
    result = (await session.call_tool(tool, arguments, progress_callback=progress)).model_dump(by_alias=True)
    return {**result["structuredContent"], "is_error": result["isError"]}


def write(number):
    return f"--- a/a\n+++ b/a\n@@\n-1\n+{number}\n"


async def until_running(command, wanted):
    for _ in range(600):
        found = await asyncio.to_thread(subprocess.call, ["pgrep", "-xf", command])
        if (found == 0) == wanted:
            return
        await asyncio.sleep(0.05)
    raise AssertionError(f"{command} running is not {wanted}")


async def main():
    async with server() as session:
        tools = (await session.list_tools()).tools
        assert [tool.name for tool in tools] == ["run", "apply", "diff", "commit", "discard", "list"]
        assert all(tool.model_dump(by_alias=True)["outputSchema"] for tool in tools)
        green = await call(session, "apply", proposal=write(2))
        refused = await call(session, "commit", scratch=green["scratch"], digest=green["change"]["digest"])
        assert refused["is_error"] and refused["error"]["code"] == "commit_not_allowed"
        assert (await call(session, "discard", scratch=green["scratch"]))["discarded"] == green["scratch"]
        assert (await call(session, "discard"))["is_error"]
        assert (await call(session, "apply", proposal=write(3), check="true"))["is_error"]

        flood = await call(session, "run", command="seq 1000000; touch $(seq 500)")
        assert flood["passed"] and flood["truncated"] and len(str(flood)) < 50_000

        sleep = f"sleep 100.{random.randrange(10**9)}"
        slow = asyncio.create_task(call(session, "run", command=sleep))
        await until_running(sleep, True)
        slow.cancel()
        await until_running(sleep, False)

    async with server("--allow-commit") as session:
        beats = []

        async def progress(_done, _total, message):
            beats.append(message)

        red = await call(session, "apply", progress, proposal=write(3))
        assert red["verdict"] == "red" and not red["is_error"] and "wanted 2" in red["checks"][0]["gap"]
        assert "running check" in beats
        for scratch in (await call(session, "list"))["scratches"]:
            tried = await call(session, "commit", scratch=scratch["name"], digest=scratch["digest"])
            assert tried["verdict"] == "red"
        assert (await call(session, "apply", command="echo 2 >a; rm sandbox.toml"))["verdict"] == "red"

        green = await call(session, "apply", proposal=write(2))
        assert "+2" in (await call(session, "diff", scratch=green["scratch"]))["diff"]
        assert (await call(session, "commit", scratch=green["scratch"], digest="0" * 64))["is_error"]
        assert Path("a").read_text() == "1\n"
        assert (await call(session, "commit", scratch=green["scratch"], digest=green["change"]["digest"]))["committed"]
    print("all steps passed")


asyncio.run(main())
