"""A scenario's data and models, with fingerprints so that two runs can tell whether they read the same."""

import hashlib
import os
from pathlib import Path

from repro.environments.building.models import fetch_models, hub_folder
from repro.errors import Unavailable
from repro.model.plan import MODELS, Data, PlannedScenario, Program
from repro.progress import Progress

WHOLE_UP_TO = 256 * 2**20
_BLOCK = 2**20
_MOST_FILES_READ = 2000


def fingerprint(path: Path) -> str:
    """Of names, sizes and contents. A larger file than WHOLE_UP_TO is sampled, evenly, by that much."""
    return _summed(path, sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path], WHOLE_UP_TO)


def project_fingerprint(path: Path) -> str:
    """Nobody chose what a project's folder holds, so of all its files together only about WHOLE_UP_TO is read."""
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    files = [file for file in files if "__pycache__" not in file.parts and os.access(file, os.R_OK)]
    stride = 1 + len(files) // _MOST_FILES_READ
    return _summed(path, files, WHOLE_UP_TO * stride // max(1, len(files)), stride)


def _summed(path: Path, files: list[Path], most: int, stride: int = 1) -> str:
    summed = hashlib.sha256()
    for index, file in enumerate(files):
        size = file.stat().st_size
        summed.update(f"{file.relative_to(path).as_posix()}\0{size}\0".encode(errors="replace"))
        if index % stride == 0:
            with file.open("rb") as stream:
                for offset in range(0, size, max(_BLOCK, size * _BLOCK // most)):
                    stream.seek(offset)
                    summed.update(stream.read(min(_BLOCK, most)))
    return summed.hexdigest()


def fingerprinted(scenario: PlannedScenario) -> PlannedScenario:
    """Raises Unavailable if data is missing, or is not what the plan was run with before."""
    data = {}
    for name, stated in scenario.program.data.items():
        try:
            found = fingerprint(Path(stated.path))
        except OSError as error:
            reason = f"The data '{name}' cannot be read at {stated.path}: {error.strerror}."
            raise Unavailable(reason, "Put it there, or correct the path.") from error
        if stated.fingerprint not in (None, found):
            raise Unavailable(
                f"The data '{name}' is not what this run was made with.", "Restore it, or start a new run."
            )
        data[name] = Data(path=stated.path, fingerprint=found)
    return scenario.model_copy(update={"program": scenario.program.model_copy(update={"data": data})})


def with_models(scenario: PlannedScenario, progress: Progress, *, offline: bool) -> PlannedScenario:
    """Fetch its models, and record the commit of each. Raises Unavailable."""
    models = fetch_models(scenario.program.models, progress, offline=offline)
    return scenario.model_copy(update={"program": scenario.program.model_copy(update={"models": models})})


def inputs_of(program: Program) -> dict[str, Path]:
    """What a worker is given to read, by name."""
    paths = {name: Path(data.path) for name, data in program.data.items()}
    return paths | ({MODELS: hub_folder(program.models)} if program.models else {})
