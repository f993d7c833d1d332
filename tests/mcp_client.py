"""Drives `sandbox mcp` with the official client, which checks each result against its tool's output schema."""

import asyncio
import contextlib
import os
import random
import subprocess
from pathlib import Path

import jsonschema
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
    # The client leaves an error unchecked, and other clients do not.
    schemas = {each.name: each.model_dump(by_alias=True)["outputSchema"] for each in (await session.list_tools()).tools}
    assert schemas[tool]["type"] == "object"
    jsonschema.validate(result["structuredContent"], schemas[tool])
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


async def mend_a_scratch(session):
    async def verdict(tool, **arguments):
        return (await call(session, tool, **arguments))["verdict"]

    assert await verdict("verify") == "red"
    assert await verdict("verify", scratch="lax") == "red"
    await call(session, "run", scratch="work", command="echo 2 >a")
    assert await verdict("verify", scratch="work") == "green"
    await call(session, "run", scratch="work", command="echo 3 >a")
    assert await verdict("verify", scratch="work") == "red"
    green = next(each for each in (await call(session, "log", scratch="work"))["checkpoints"] if each["verdict"] == "green")
    assert (await call(session, "rewind", scratch="work", to=green["id"]))["change"]["digest"] == green["digest"]

    Path("a").write_text("4\n")
    assert await verdict("rebase", scratch="work") == "conflict"
    assert (await call(session, "rebase", scratch="work", markers=True))["error"]["code"] == "unresolved"
    assert await verdict("apply", scratch="work", command="grep '<<<' a && echo 2 >a") == "green"
    assert Path("a").read_text() == "4\n"
    Path("a").write_text("1\n")
    await call(session, "discard", scratch="work")


async def main():
    async with server() as session:
        tools = (await session.list_tools()).tools
        assert " ".join(tool.name for tool in tools) == "run apply diff show commit discard list verify rebase log rewind"
        assert all(tool.model_dump(by_alias=True)["outputSchema"] for tool in tools)
        green = await call(session, "apply", proposal=write(2))
        refused = await call(session, "commit", scratch=green["scratch"], digest=green["change"]["digest"])
        assert refused["is_error"] and refused["error"]["code"] == "commit_not_allowed"
        assert (await call(session, "discard", scratch=green["scratch"]))["discarded"] == green["scratch"]
        for tool in tools:
            assert (await call(session, tool.name, check="true"))["error"]["code"] == "usage"
        for name in ("diff", "show", "discard", "verify", "rebase", "log", "rewind"):
            absent = await call(session, name, scratch="absent")
            assert absent["is_error"] and absent["error"]["code"] == "scratch_not_found"
        await mend_a_scratch(session)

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
        assert len((await call(session, "log"))["landings"]) == 1
    print("all steps passed")


asyncio.run(main())
