"""The public copy of a run: a second folder that holds only what may leave this machine."""

import functools
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from repro.analysis.history import entry_of
from repro.analysis.results import analyse
from repro.environments.locking.sources import COMPILED_SUFFIXES
from repro.errors import BadInput
from repro.files import sha256_of, write_whole
from repro.model.base import R, Record, digest
from repro.model.manifest import ARCHIVE, ORIGINAL, Manifest
from repro.model.observed import SavedFile
from repro.model.plan import Plan, cell_id
from repro.model.results import Results
from repro.model.run import Obstacle, Run, Trial
from repro.model.sides import FOLDER, INDEX, Index, project_path, stored_tree_files
from repro.privacy.contents import (
    LARGEST,
    PrivateContents,
    Quotations,
    Withheld,
    check_untouched,
    screen_artifact,
    scrub_bytes,
)
from repro.privacy.ownership import including, watched_files
from repro.privacy.scrub import Scrubber, everywhere, mark, scrub_record, texts_in
from repro.privacy.secrets import secrets_in, secrets_of_file
from repro.progress import Progress
from repro.remote.archive import describe, write_archive
from repro.report.replay import SIDE_BY_SIDE, render_replay
from repro.runs.finish import write_results
from repro.runs.folder import RunFolder
from repro.runs.history import read_original

MATRIX = "matrix.yaml"
EXPLANATION = "explain/comment.md"
PRIVATE = "was neither committed nor named"


def stage(
    folder: RunFolder, into: Path, credentials: Iterable[str], progress: Progress, include: Sequence[str] = ()
) -> Manifest:
    """Fill `into` with the public copy of `folder`. The same run always gives the same bytes."""
    return _Staging(folder, RunFolder(into), credentials, include).copy(progress)


def plan_including(folder: RunFolder, include: Sequence[str]) -> Plan:
    plan = folder.read_plan()
    return including(plan, {one.name: folder.scripts(one.name) for one in plan.scenarios}, include)


class _Staging:
    def __init__(self, source: RunFolder, copy: RunFolder, credentials: Iterable[str], include: Sequence[str]) -> None:
        self.source, self.target, self.run = source, copy, source.read()
        source.check_scripts(self.run.plan)
        self.run.plan = plan_including(source, include)
        self.run.plan = _without_unopened(self.run, source)
        programs = {scenario.name: scenario.program for scenario in self.run.plan.scenarios}
        self._files = {f"scripts/{one}/{name}": project_path(name) for one in programs for name in programs[one].files}
        projects = {one: program.project for one, program in programs.items() if program.project}
        self._spare = {f"scripts/{one}/{name}" for one in projects for name in projects[one].spare}
        self._watched = {name for program in programs.values() for name in watched_files(program)}
        self.withheld = {f"scripts/{one}/{name}": PRIVATE for one in programs for name in programs[one].private or []}
        left_out = {source.path / path: self._files[path] for path in self.withheld}
        self.data = PrivateContents(self.run.plan, source.path, left_out, self.run.trials)
        contents = {path: (source.path / path).read_bytes() for path in self._files}
        self._written = {path: secrets_of_file(self._files[path], content) for path, content in contents.items()}
        shared = b"\n".join(content for path, content in contents.items() if path not in self.withheld)
        self._unnamed = self._never_mentioned(contents)
        authored = [record.model_dump(mode="json") for record in (self.run.plan, *self.run.locks.values())]
        seen = {trial.ran_on.model_dump_json() for trial in self.run.trials}
        self.scrubber = Scrubber(
            variables=os.environ,
            homes={str(Path.home()), str(Path.home().resolve())},
            secrets=[
                *(("credential", value) for value in credentials),
                *source.spelled_secrets(),
                *secrets_in(authored),
            ],
            data=sorted(self.data.paths),
            readable={secret for found in self._written.values() for _, secret in found},
            hide_quotations=Quotations(self.data.texts(), f"{authored} {seen} {shared.decode(errors='replace')}").hide,
            public=f"{authored} {seen}",
        )
        self.stated = functools.cache(self.scrubber.stated)
        self._known = set(texts_in([authored, *map(json.loads, seen)]))
        self._text = functools.lru_cache(2**14)(self._scrub_text)

    def _never_mentioned(self, contents: dict[str, bytes]) -> dict[str, str]:
        """A mark for each private file that the program neither names nor was seen to use. Its name is private too."""
        public = (text for path, text in contents.items() if path not in self.withheld and not path.endswith(INDEX))
        code = b"\n".join(public).decode(errors="replace")
        used = {one.file for trial in self.run.trials if trial.reach for one in trial.reach.changes if one.ran}
        used |= {name for trial in self.run.trials for name in trial.opened}
        names = sorted({self._files[path] for path in self.withheld} - used)
        unnamed = (name for name in names if not _is_mentioned(name, code))
        return {name: mark(f"file-{number}") for number, name in enumerate(unnamed, 1)}

    def _is_idle(self, path: str) -> bool:
        """An untracked file of a tree that no trial opened, that no build compiles, and that marks no place."""
        name = self._files[path]
        is_unopened = name in self._unnamed and name in self._watched
        return is_unopened and not name.endswith(COMPILED_SUFFIXES) and (self.source.path / path).stat().st_size > 0

    def _public_path(self, path: str) -> str:
        hidden = self._unnamed.get(self._files.get(path, ""))
        return "/".join([*path.split("/")[:2], hidden]) if hidden else path

    def _without_unnamed(self, index: bytes) -> bytes:
        found = Index.model_validate_json(index)
        for layer in found.trees.values():
            for name in layer.files.keys() & self._unnamed:
                del layer.files[name]
        return found.model_dump_json().encode()

    def _scrub_text(self, text: str, key: str) -> str:
        """Any text that is not the plan's or the machine's may have come out of a trial, in whichever field."""
        return self.stated(text) if text in self._known else self.scrubber.named(key, text)

    def copy(self, progress: Progress) -> Manifest:
        self._copy_scripts()
        kept = self._files.keys() - self.withheld.keys()
        if leaving := [*stored_tree_files(kept), *sorted(self._files[path] for path in self._spare & kept)]:
            progress.note("These files of the project are published with the run:\n  " + "\n  ".join(leaving))
        self._copy_matrix()
        self._copy_explanation()
        plan = self._plan()
        locks = {name: self._scrubbed(lock) for name, lock in self.run.locks.items()}
        with progress.task("Taking out what is private", len(self.run.trials)) as advance:
            trials = []
            for trial in self.run.trials:
                trials.append(self._trial(trial))
                advance(1)
        public = Run(plan, trials, locks, self._obstacles(plan))
        results = self._results(public)
        self._write(public, results)
        replay_of = self._copy_original(results)
        entry, packages = entry_of(public, results, replay_of)
        withheld = {self._public_path(path): why for path, why in self.withheld.items()}
        manifest = Manifest(
            run=plan.run, files=describe(self.target.path), withheld=withheld, entry=entry, packages=packages
        )
        write_archive(self.target.path, manifest)
        return manifest.model_copy(update={"files": manifest.files | describe(self.target.path, [ARCHIVE])})

    def _scrubbed(self, record: R, **changes: Any) -> R:
        value = everywhere(record.model_dump(mode="json") | changes, self.stated)
        try:
            return type(record).model_validate(value)
        except ValueError:
            raise BadInput(
                f"A name in the run's {type(record).__name__.lower()} is also the value of a credential.",
                "Change the credential, or the name.",
            ) from None

    def _plan(self) -> Plan:
        scenarios = [scenario.model_dump(mode="json") for scenario in self.run.plan.scenarios]
        for scenario in scenarios:
            for name, data in scenario["program"]["data"].items():
                data["path"] = mark(name)
            program, start = scenario["program"], f"scripts/{scenario['name']}/"
            if program["project"]:
                program["project"]["path"] = None
            lacking = {name for name in program["files"] if start + name in self.withheld}
            program["files"] = {name: sha256 for name, sha256 in program["files"].items() if name not in lacking}
            if INDEX in program["files"]:
                program["files"][INDEX] = sha256_of(self.target.path / start / INDEX)
            needed = (name for name in lacking if not self._is_idle(start + name))
            names = (self._unnamed.get(name, name) for name in map(project_path, needed))
            program |= {"private": [], "withheld": sorted({*program["withheld"], *names})}
        return self._scrubbed(self.run.plan, scenarios=scenarios)

    def _obstacles(self, plan: Plan) -> list[Obstacle]:
        """A claim's id is a hash of its `across` values, so it changes if one of those was scrubbed."""
        pairs = zip(self.run.plan.scenarios, plan.scenarios, strict=True)
        ids = {old.id: new.id for one, other in pairs for old, new in zip(one.claims, other.claims, strict=True)}
        return [
            self._scrubbed(scrub_record(item, self._text), claim=ids.get(item.claim or "", item.claim))
            for item in self.run.obstacles
        ]

    def _trial(self, trial: Trial) -> Trial:
        saved = {name: self._saved(file, trial.scenario) for name, file in trial.saved.items()}
        reach = trial.reach and trial.reach.model_copy(
            update={"changes": [one for one in trial.reach.changes if one.edited or one.file not in self._unnamed]}
        )
        return self._scrubbed(
            scrub_record(trial.model_copy(update={"saved": saved, "reach": reach}), self._text),
            private_artifacts=[],
            log=trial.log if trial.log and self._copy_output(trial.log, "logs/", trial) else None,
            artifacts=[path for path in trial.artifacts if self._copy_output(path, "artifacts/", trial)],
        )

    def _saved(self, file: SavedFile, scenario: str) -> SavedFile:
        """A private database to which the program added a row is no copy of it, and yet holds all of it."""
        may_hold_private = file.unpacked and (self.data.has_packed or scenario in self.data.unseen)
        if original := self.data.original(file.size, file.sha256):
            return SavedFile(size=file.size, sha256=digest([self.run.plan.created, original]))
        return SavedFile(size=file.size, sha256=file.sha256) if may_hold_private else file

    def _copy_output(self, path: str, kind: str, trial: Trial) -> bool:
        if not (self.source.path / path).exists():
            return False
        try:
            name = path.rpartition("/")[2]
            if not path.startswith(kind) or self.stated(path) != path or self.scrubber.printed(name) != name:
                raise Withheld("has a name that may not be published")
            if any(path.endswith(f"/{private}") for private in trial.private_artifacts):
                raise Withheld("is not text, and held a credential or could not be searched when it was stored")
            content = self._read(path)
            if kind == "logs/" and not self.data.copied(content):
                content = scrub_bytes(content, self.scrubber.printed)
            elif trial.scenario in self.data.unseen:
                raise Withheld("may be a copy of data that is not on this machine to compare with")
            else:
                content = screen_artifact(content, self.scrubber.printed, self.data)
        except Withheld as reason:
            self.withheld[self.scrubber.printed(path)] = str(reason)
            return False
        write_whole(self.target.path / path, content)
        return True

    def _read(self, name: str) -> bytes:
        path = self.source.path / name
        if not path.is_file() or path.resolve() != self.source.path.resolve() / name:
            raise Withheld("is a link, or not a plain file")
        if path.stat().st_size > LARGEST:
            raise Withheld(f"is larger than {LARGEST >> 20} MiB")
        return path.read_bytes()

    def _copy_scripts(self) -> None:
        """A whole repository often has something that looks private, and its results are worth showing without it."""
        for path in sorted(self._files.keys() - self.withheld.keys()):
            content = b""
            try:
                content = self._read(path)
                content = self._without_unnamed(content) if self._unnamed and path.endswith(INDEX) else content
                self._check_script(path, content)
            except Withheld as reason:
                is_of_tree = path in self._spare or (stored_tree_files([path]) and f"/{FOLDER}/patches/" not in path)
                if not is_of_tree or self.scrubber.has_known_secret(content.decode(errors="replace")):
                    raise BadInput(
                        f"{path} {reason}. A script is published as it ran, so nothing was published.",
                        "Pass a credential through `env:` and a path through `data:`, then run it again.",
                    ) from None
                self.withheld[path] = str(reason)
                continue
            write_whole(self.target.path / path, content)
            (self.target.path / path).chmod((self.source.path / path).stat().st_mode & 0o777 | 0o600)

    def _check_script(self, path: str, content: bytes) -> None:
        clean = scrub_bytes(content, self.scrubber.script)
        if clean != content:
            lines = zip(content.split(b"\n"), clean.split(b"\n"), strict=False)
            number = next((number for number, (old, new) in enumerate(lines, 1) if old != new), 1)
            raise Withheld(f"holds a credential, a home path or a data path on line {number}")
        if written := self._written[path]:
            raise Withheld(f"holds a credential on line {written[0][0]}")
        check_untouched(content, self.scrubber.script, self.data)

    def _copy_matrix(self) -> None:
        if (self.source.path / MATRIX).exists():
            try:
                write_whole(self.target.path / MATRIX, self.scrubber.matrix(self._read(MATRIX).decode()))
            except Withheld as reason:
                self.withheld[MATRIX] = str(reason)
            except (yaml.YAMLError, UnicodeDecodeError):
                self.withheld[MATRIX] = "cannot be read as YAML"

    def _copy_explanation(self) -> None:
        if (self.source.path / EXPLANATION).exists():
            try:
                programs = (scenario.program for scenario in self.run.plan.scenarios)
                if any(one.data or one.private for one in programs) or any(trial.data for trial in self.run.trials):
                    raise Withheld("may quote values from the run's data or private files")
                write_whole(self.target.path / EXPLANATION, scrub_bytes(self._read(EXPLANATION), self.scrubber.printed))
            except Withheld as reason:
                self.withheld[EXPLANATION] = str(reason)

    def _results(self, public: Run) -> Results:
        results = analyse(public)
        cells = {len({(trial.scenario, cell_id(trial.cell)) for trial in run.trials}) for run in (public, self.run)}
        if len(cells) > 1 or (public != self.run and _verdicts(results) != _verdicts(analyse(self.run))):
            raise BadInput(
                "Hiding the run's private values would change a verdict, so nothing was published.",
                "Keep credentials and home paths out of factors and `fails_with`; --include a file that it quotes.",
            )
        return results

    def _write(self, public: Run, results: Results) -> None:
        self.target.write_plan(public.plan)
        for name, lock in public.locks.items():
            self.target.write_lock(name, lock)
        write_whole(self.target.path / "trials.jsonl", _lines(public.trials))
        write_whole(self.target.path / "obstacles.jsonl", _lines(public.obstacles))
        write_results(self.target.path, public, results)

    def _copy_original(self, results: Results) -> str | None:
        """For a replay, the run that it repeats."""
        original = read_original(self.source)
        if original is None:
            return None
        public = self._scrubbed(scrub_record(original, self._text))
        write_whole(self.target.path / ORIGINAL, public.model_dump_json(indent=1) + "\n")
        write_whole(self.target.path / SIDE_BY_SIDE, render_replay(public, results, report=None))
        return public.results.run


def _is_mentioned(name: str, code: str) -> bool:
    """By its last part, or as a module."""
    word = name.rpartition("/")[2].removesuffix(".py")
    return word in code and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", code))


def _without_unopened(run: Run, folder: RunFolder) -> Plan:
    """Of a project's tracked files, only those leave that a trial opened, and the empty ones, which mark a place."""
    scenarios = []
    for scenario in run.plan.scenarios:
        if project := (program := scenario.program).project:
            opened = {name for trial in run.trials if trial.scenario == scenario.name for name in trial.opened}
            idle = {
                name
                for name in (program.files.keys() & project.spare) - opened
                if (folder.scripts(scenario.name) / name).stat().st_size
            }
            kept = project.model_copy(update={"spare": sorted(set(project.spare) - idle)})
            files = {name: sha256 for name, sha256 in program.files.items() if name not in idle}
            program = program.model_copy(update={"files": files, "project": kept})
        scenarios.append(scenario.model_copy(update={"program": program}))
    return run.plan.model_copy(update={"scenarios": scenarios})


def _lines(records: Iterable[Record]) -> str:
    return "".join(record.model_dump_json(exclude_defaults=True) + "\n" for record in records)


def _verdicts(results: Results) -> list[str]:
    states = [version.state for version in results.bisection.versions] if results.bisection else []
    return [*(claim.verdict for claim in results.claims), *states]
