"""Verdicts on small, ordinary projects whose answer is known: python -m bench.ordinary [NAME...]"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from bench.common import REPRO, timed
from repro.files import cache_folder

PROJECTS = Path(__file__).parent.parent / "scenarios" / "ordinary"
RIGHT = {"regressions": "reproduced", "harmless": "not_reproduced"}


def _write(folder: Path, files: dict[str, str | list[str] | None]) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, str):
            path.write_text(content)
        elif content[0] in (text := path.read_text()):
            path.write_text(text.replace(*content))  # type: ignore[arg-type]
        else:
            raise ValueError(f"{name} does not hold {content[0]!r}")


def verdict_on(project: dict[str, Any], scratch: Path) -> tuple[str, str | None]:
    """The verdict on the working tree against its commit, with the reason if there is one."""
    folder = scratch / "project"
    _write(folder, project["files"])
    for line in ("init -qb main", "add -A", "-c user.name=bench -c user.email=bench@example.invalid commit -qm Start"):
        subprocess.run(["git", *line.split()], cwd=folder, check=True)
    _write(folder, project["change"])
    python = f"interpreter={sys.executable}"
    command = ["compare", "--baseline", f"git:main,{python}", "--candidate", f".,{python}", "--backend", "local"]
    command += ["--out", str(scratch / "run"), "--json"]
    if project.get("pytest"):
        command += ["--", "python", "-m", "pytest"]
    else:
        command += ["--metric", project["metric"], "--", "python", "main.py"]
    (scratch / "home").mkdir()
    variables = os.environ | {"REPRO_CACHE": str(cache_folder()), "HOME": str(scratch / "home")}
    results = json.loads(timed([*REPRO, *command], check=False, cwd=folder, env=variables)[1])
    if "error" in results:
        return "not_run", results["error"]
    answer = results["suite"] or results["claims"][0]
    return answer["verdict"], answer.get("reason")


def measure(names: Collection[str] = ()) -> dict[str, object]:
    counts, others = Counter[str](), {}
    for kind, right in RIGHT.items():
        for name, project in yaml.safe_load((PROJECTS / f"{kind}.yaml").read_text()).items():
            if names and name not in names:
                continue
            with tempfile.TemporaryDirectory() as scratch:
                verdict, reason = verdict_on(project, Path(scratch))
            outcome = "right" if verdict == right else "wrong" if verdict in RIGHT.values() else "undecided"
            counts[outcome] += 1
            print(name, outcome, file=sys.stderr, flush=True)
            if outcome != "right":
                others[name] = f"{verdict}: {reason}" if reason else verdict
    return {**counts, "not right": others}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:]), indent=2))
