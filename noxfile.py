# /// script
# dependencies = ["nox>=2025.2.9", "pyyaml"]
# ///
"""Thin wrappers over the `repro` command. Arguments after `--` go to it."""

import os
import shutil
from pathlib import Path

import nox
import yaml

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"
nox.options.default_venv_backend = "venv"

IN_PARALLEL = ["--numprocesses=2", "--dist=loadgroup"]


def names_in_matrix(section: str) -> list[nox.param]:
    """A matrix that cannot be read lists nothing here; `repro` itself says what is wrong with it."""
    try:
        names = yaml.load(Path("matrix.yaml").read_bytes(), yaml.BaseLoader)[section]
        return [nox.param(name, id=name) for name in names]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return []


def install(session: nox.Session, extras: str = "") -> None:
    session.install("--quiet", "uv")
    session.run_install("uv", "pip", "install", "--quiet", "--compile-bytecode", "--editable", f".{extras}")


def run_repro(session: nox.Session, *arguments: str) -> None:
    install(session)
    # The `host` environment is the user's own python3, which the session's virtualenv would hide.
    session.run("repro", *arguments, *session.posargs, env={"REPRO_HOST_PATH": os.environ["PATH"]})


def run_pytest(session: nox.Session, *arguments: str) -> None:
    # Without bytecode, each of the hundreds of processes that the tests start would compile its modules again.
    session.run("pytest", *arguments, env={"PYTHONDONTWRITEBYTECODE": None})


@nox.session
def repro(session: nox.Session) -> None:
    """Build what is needed, run every scenario, and write the report."""
    run_repro(session, "run")


@nox.session
def verify(session: nox.Session) -> None:
    """From a pasted bug report to a verdict: nox -s verify -- REPORT"""
    run_repro(session, "verify")


@nox.session
def grid(session: nox.Session) -> None:
    """On which versions it works: nox -s grid -- --across torch=2.4..latest -- pytest"""
    run_repro(session, "grid")


@nox.session
@nox.parametrize("name", names_in_matrix("scenarios"))
def scenario(session: nox.Session, name: str) -> None:
    """Run one scenario."""
    run_repro(session, "run", name)


@nox.session
def images(session: nox.Session) -> None:
    """Lock and build the environments."""
    run_repro(session, "build")


@nox.session
@nox.parametrize("name", names_in_matrix("environments"))
def environment(session: nox.Session, name: str) -> None:
    """Lock and build one environment."""
    run_repro(session, "build", name)


@nox.session
def report(session: nox.Session) -> None:
    """Make a run's report again: nox -s report -- DIR"""
    run_repro(session, "report")


@nox.session
def publish(session: nox.Session) -> None:
    """Put a run on S3: nox -s publish -- DIR s3://BUCKET/PREFIX"""
    run_repro(session, "publish")


@nox.session
def submit(session: nox.Session) -> None:
    """Send the matrix to AWS Batch or Slurm."""
    run_repro(session, "submit")


@nox.session
def gpu(session: nox.Session) -> None:
    """On a machine with Docker and a GPU: check GPU containers, a source build, and the four cases."""
    install(session)
    session.run("python", "-m", "bench.gpu")
    session.run("python", "-m", "bench.compilers")
    if shutil.which("apptainer"):
        session.run("python", "-m", "bench.gpu", "--backend", "apptainer")
    session.run("repro", "run", "--backend", "docker", "--only", "environment=cuda-2.5.1", "--check")


@nox.session
def bench(session: nox.Session) -> None:
    """Measure speed and accuracy: nox -s bench -- [NAME...]"""
    install(session, "[bench]")
    session.run("python", "-m", "bench", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run every test, fetching the programs that need no root. Arguments go to pytest."""
    install(session, "[test]")
    tools = session.cache_dir.absolute() / "tools"
    session.run("python", ".ci/fetch_tools.py", str(tools))
    session.env["PATH"] = os.pathsep.join([os.environ["PATH"], str(tools / "bin")])
    run_pytest(session, *(session.posargs or [*IN_PARALLEL, "--durations=15"]))


@nox.session
def quick(session: nox.Session) -> None:
    """Run the tests that need no service, download or long simulation. Arguments go to pytest."""
    install(session, "[test]")
    run_pytest(session, "--quiet", "-m", "quick", *(session.posargs or IN_PARALLEL))


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, mypy and import-linter."""
    install(session, "[lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
