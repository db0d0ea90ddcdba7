"""`repro mcp`: the tools that a coding agent calls. Their docstrings are what it reads."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from repro import __version__
from repro.api.agent_jobs import Job, Jobs
from repro.api.arguments import PathLike
from repro.bundled import bundled
from repro.errors import BadInput
from repro.model.backends import AUTO
from repro.model.verification import Symptom

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

SKILL = "docs/skill/SKILL.md"
PAUSE = 0.25
Report = Annotated[str, Field(description="The report's text as its author wrote it, with its title first.")]
Script = Annotated[str, Field(description="Python code that you wrote. It runs in a container with no network.")]
Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", description="Its name on PyPI.")]
Version = Annotated[str, Field(pattern=r"^[0-9][A-Za-z0-9.+]{0,49}$", description="A release, such as 2.5.1.")]
_RELEASE = "([0-9][A-Za-z0-9.+]{0,49}|latest)"
Releases = Annotated[list[Annotated[str, Field(pattern=rf"^{_RELEASE}(\.\.{_RELEASE})?$")]], Field(min_length=1)]
_ACROSS = 'Packages, or python, as in {"torch": ["2.4..latest"], "python": ["3.10", "3.12"]}.'
Across = Annotated[dict[Package, Releases], Field(min_length=1, description=_ACROSS)]
Wait = Annotated[float, Field(ge=0, le=3600, description="Seconds to wait for the end. The job goes on after them.")]
Document = dict[str, Any]


def skill() -> str:
    return bundled(SKILL).read_text(encoding="utf-8")


def serve(*, out: PathLike = "reports/agents", backend: str = AUTO) -> None:
    """Serve the tools on the standard streams, until the client leaves. Its jobs then stop."""
    with closing(Jobs(Path(out), backend)) as jobs:
        make_server(jobs).run()


def make_server(jobs: Jobs) -> "MCPServer[None]":
    try:
        from mcp.server.mcpserver import Context, MCPServer
        from mcp.server.mcpserver.exceptions import ToolError
    except ImportError as error:
        raise BadInput("`repro mcp` needs the package mcp.", "Run: pip install 'torch-repro[mcp]'") from error

    server: MCPServer[None] = MCPServer("repro", version=__version__, instructions=skill(), log_level="WARNING")

    def or_refused(call: Callable[..., Job], *arguments: object) -> Job:
        try:
            return call(*arguments)
        except BadInput as error:
            raise ToolError(f"{error.reason} {error.remedy or ''}".rstrip()) from error

    named = partial(or_refused, jobs.__getitem__)

    async def follow(job: Job, wait: float, context: Context) -> Document:
        end, told = time.monotonic() + wait, 0
        while not job.is_over and time.monotonic() < end:
            await asyncio.sleep(PAUSE)
            if len(lines := job.progress()) > told:
                await context.report_progress(told := len(lines), message=lines[-1])
        if (found := job.document())["state"] == "failed" and "error" in found.get("result", {}):
            raise ToolError(" ".join(filter(None, found["result"].values())))
        return found

    @server.tool()
    async def read_report(
        context: Context,
        report: Report,
        script: Script | None = None,
        package: Package | None = None,
        good: Version | None = None,
        bad: Version | None = None,
        symptom: Symptom | None = None,
    ) -> Document:
        """Show the package, versions, symptom and script that `verify` would use, and what it lacks. Nothing is run."""
        flags = {"package": package, "good": good, "bad": bad, "symptom": symptom}
        return await follow(jobs.start(report, script, {**flags, "dry-run": True}), 300, context)

    @server.tool()
    async def verify(
        context: Context,
        report: Report,
        script: Script | None = None,
        package: Package | None = None,
        good: Version | None = None,
        bad: Version | None = None,
        symptom: Symptom | None = None,
        newest: bool = True,
        bisect: bool = False,
        explain: bool = False,
        wait: Wait = 30,
    ) -> Document:
        """Test a bug report in its pinned environment. Give `script` only if the report has none that runs.

        `package`, `good`, `bad` and `symptom` overrule the text. `newest` also tries the newest release, `bisect` finds
        the release that broke it, and `explain` finds the line and a minimal script.
        """
        flags = {"package": package, "good": good, "bad": bad, "symptom": symptom}
        more = {"newest": newest, "bisect": bisect, "explain": explain}
        return await follow(jobs.start(report, script, {**flags, **more}), wait, context)

    @server.tool()
    async def verify_backlog(context: Context, reports: list[Report], wait: Wait = 30) -> Document:
        """Say of each report whether it still happens on the newest release, or since when it is fixed."""
        return await follow(jobs.start(reports, None, {}), wait, context)

    def between_releases(search: bool) -> Any:
        async def tool(
            context: Context,
            script: Script,
            good: Version,
            bad: Version,
            package: Package = "torch",
            symptom: Symptom = "failure",
            explain: bool = False,
            wait: Wait = 30,
        ) -> Document:
            flags = {"package": package, "good": good, "bad": bad, "symptom": symptom}
            title = f"# {package} {bad} against {good}\n"
            return await follow(
                jobs.start(title, script, {**flags, "bisect": search, "explain": explain}), wait, context
            )

        return tool

    compares = "Test whether your script fails, is slower, needs more memory, prints or warns otherwise on `bad`."
    server.add_tool(between_releases(False), name="compare", description=compares)
    bisects = "Find the release between `good` and `bad` that brought the symptom, and any later one that fixed it."
    server.add_tool(between_releases(True), name="bisect", description=bisects)

    @server.tool()
    async def grid(context: Context, script: Script, across: Across, wait: Wait = 30) -> Document:
        """Run your script with every combination of some versions, and say where it passes, fails or is flaky."""
        return await follow(or_refused(jobs.start_grid, script, across), wait, context)

    @server.tool()
    async def poll(context: Context, job: str, wait: Wait = 30) -> Document:
        """Give a job's state and progress, and its result once it is finished."""
        return await follow(named(job), wait, context)

    @server.tool()
    async def cancel(job: str) -> Document:
        """Stop a job."""
        named(job).cancel()
        return named(job).document()

    return server
