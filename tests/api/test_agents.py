"""`repro mcp`, through the SDK's own client."""

import asyncio
import os
import sys
from contextlib import closing

import pytest

from repro.api.agent_jobs import Jobs
from repro.api.agents import make_server
from repro.runs.folder import RunFolder
from tests.support.demo import MENDED

pytestmark = pytest.mark.slow


def talk(server, conversation):
    from mcp import Client

    async def run():
        async with Client(server) as client:
            return await conversation(client)

    return asyncio.run(run())


def test_no_tool_runs_code_outside_a_sandbox_or_takes_a_path(tmp_path):
    escape = f"open({str(tmp_path / 'escaped')!r}, 'w')"

    async def conversation(client):
        names = {name for tool in (await client.list_tools()).tools for name in tool.input_schema["properties"]}
        assert names.isdisjoint({"trust", "backend", "env", "out", "pins", "with_"})
        trusted = await client.call_tool(
            "compare", {"script": escape, "good": "1.0", "bad": "2.0", "trust": True, "wait": 300}
        )
        assert trusted.is_error
        assert "no sandbox" in trusted.content[0].text
        for slip in ({"good": "1 --trust"}, {"package": "../project"}, {"symptom": "--trust"}):
            refused = await client.call_tool("compare", {"script": escape, "good": "1.0", "bad": "2.0"} | slip)
            assert "validation error" in refused.content[0].text
        (tmp_path / "mine.md").write_text(MENDED)
        assert (await client.call_tool("read_report", {"report": str(tmp_path / "mine.md")})).is_error
        assert (await client.call_tool("poll", {"job": ".."})).is_error
        refused = await client.call_tool("grid", {"script": escape, "across": {"python": ["3.11"]}})
        assert "no sandbox" in refused.content[0].text

    with closing(Jobs(tmp_path / "jobs", "local")) as jobs:
        talk(make_server(jobs), conversation)
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(
    ("script", "across", "cause"),
    [
        ("pass", {"image": ["1"]}, "no package"),
        ("pass", {"env.A": ["1"]}, "no package"),
        ("pass", {"torch": ["2.5,interpreter=python"]}, "validation error"),
        ("pass", {"../project": ["1"]}, "validation error"),
        ("pass", {}, "validation error"),
        ('# /// script\n# dependencies = ["a @ file:///a"]\n# ///\n', {"python": ["3.11"]}, "header"),
    ],
)
def test_a_grid_takes_only_packages_and_their_versions(tmp_path, script, across, cause):
    with closing(Jobs(tmp_path / "jobs", "docker")) as jobs:
        refused = talk(make_server(jobs), lambda client: client.call_tool("grid", {"script": script, "across": across}))
    assert cause in refused.content[0].text
    assert not (tmp_path / "jobs").exists()


@pytest.mark.docker
@pytest.mark.registry
def test_an_agents_script_is_judged_in_a_job_that_is_polled(tmp_path):
    from mcp import StdioServerParameters

    report = "# parse raises\nWith packaging 22.0 on Python 3.11 I get `InvalidVersion: Invalid version: 'x'`."
    script = "from packaging import version\nversion.parse('x')\n"
    told = []

    async def hear(progress, total, message):
        told.append(progress)

    async def conversation(client):
        asked = {"report": report, "script": script, "newest": False, "wait": 0}
        first, second = [(await client.call_tool("verify", asked)).structured_content for _ in range(2)]
        assert second["state"] == "waiting"
        assert (await client.call_tool("cancel", {"job": second["job"]})).structured_content["state"] == "cancelled"
        across = {"packaging": ["21.3", "22.0"], "python": ["3.11"]}
        done = await client.call_tool("poll", {"job": first["job"], "wait": 900}, progress_callback=hear)
        grid = await client.call_tool("grid", {"script": script, "across": across, "wait": 900})
        assert [cell["state"] for cell in grid.structured_content["result"]["cells"]] == ["passes", "fails"]
        return done

    arguments = ["-m", "repro", "mcp", "--out", str(tmp_path)]
    done = talk(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)), conversation)
    job = done.structured_content
    assert (job["state"], job["result"]["verdict"], job["result"]["script_by"]) == ("finished", "reproduced", "agent")
    assert "not the reporter's" in job["comment"]
    assert told
    assert told == sorted(set(told))
    runs = [RunFolder(run).read() for run in tmp_path.glob("*/run")]
    assert [{trial.ran_on.backend for trial in run.trials} for run in runs] == [{"docker"}] * 2
