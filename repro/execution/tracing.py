"""What a traced trial is told, and how the sides are kept apart once a trace has shown that they meet in a file."""

import glob
import os
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from repro.bundled import GUEST
from repro.files import cache_folder
from repro.model.matrix import Cell, is_factor
from repro.model.plan import PlannedScenario, cell_id, environment_of
from repro.model.reach import TRACE, Reach, untraced
from repro.model.run import Trial
from repro.model.sides import project_path

MOST_NEW_STARTS = 2
_OF_THE_SYSTEM = ("/usr/", "/etc/", "/opt/", "/lib", "/bin/", "/run/", "/var/", "/.")
_HOME_VARIABLES = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


class Tracing:
    def __init__(self, scenario: PlannedScenario, folder: Path, origin: Path | None) -> None:
        """`folder` lasts as long as the run. `origin` is where the user would start the program by hand."""
        self._scenario, self._folder, self._origin = scenario, folder, origin
        self._home, self._since = Path(os.path.expanduser("~")), time.time()
        self._traces: list[Trial] = []
        self._apart: set[Path] = set()
        """The files, from the user's home, of which each side has its own."""
        self.one_at_a_time = False

    def resume_after(self, earlier: Sequence[Trial]) -> None:
        self._since = min([self._since, *(datetime.fromisoformat(trial.started).timestamp() for trial in earlier)])
        for trial in earlier:
            if trial.reach:
                self._keep_apart(trial, trial.reach)

    def request(self, cell: Cell) -> dict[str, Any] | None:
        """For guest/python-path/_repro/reach.py. None unless the cell is traced."""
        if TRACE not in cell:
            return None
        mine, other = untraced(cell), cast(Cell, cell[TRACE])
        checkout, against = (self._scenario.program.checkouts.get(environment_of(one)) for one in (mine, other))
        differing = sorted(name for name in mine if repr(mine[name]) != repr(other.get(name)))
        return {
            "checkout": checkout and checkout.model_dump(),
            "against": against and against.model_dump(),
            "differing": differing,
            "factors": any(map(is_factor, differing)),
            "since": self._since,
            "home": str(self._home),
            "not_outside": [str(self._folder), str(cache_folder()), str(GUEST)],
        }

    def completed(self, trial: Trial) -> Trial:
        """With what only this machine knows."""
        if (reach := trial.reach) is None:
            return trial
        private = set(map(project_path, self._scenario.program.private or ()))
        changes = [
            one.model_copy(update={"unreached": dict.fromkeys(one.unreached, "")}) if one.file in private else one
            for one in reach.changes
        ]
        missing = [pattern for pattern in reach.sought if self._is_there_by_hand(pattern, trial)]
        found = {"changes": changes, "missing": missing, "starts_over": self._keep_apart(trial, reach)}
        if trial.ran_on.sandboxed:  # No trial can write to what is mounted: a new file there is repro's own copy.
            found["left_over"] = []
        return trial.model_copy(update={"reach": reach.model_copy(update=found)})

    def _is_there_by_hand(self, pattern: str, trial: Trial) -> bool:
        sees_this_machine = not (trial.ran_on.pinned or trial.ran_on.sandboxed)
        is_outside = pattern.startswith(("/", "~/"))
        if self._origin is None or pattern.startswith(_OF_THE_SYSTEM) or (is_outside and sees_this_machine):
            return False
        found = glob.iglob(os.path.expanduser(pattern), root_dir=self._origin, recursive=True)
        return any(not {".git", "__pycache__"} & set(Path(path).parts) for path in found)

    def _keep_apart(self, trial: Trial, reach: Reach) -> bool:
        """Whether later trials will be run in another way than the earlier ones."""
        other_side = trial.cell[TRACE], untraced(trial.cell), trial.round
        others = [t.reach for t in self._traces if t.reach and (untraced(t.cell), t.cell[TRACE], t.round) == other_side]
        starts = sum(bool(one.reach and one.reach.starts_over) for one in self._traces)
        before = len(self._apart), self.one_at_a_time
        for other in others if starts < MOST_NEW_STARTS and not trial.ran_on.sandboxed else ():
            shared = (Path(path) for path in reach.shared_with(other) if path.startswith("~/") and ".." not in path)
            self._apart |= set() if trial.ran_on.pinned else {path.relative_to("~") for path in shared}
            meet = set(reach.written) & set(other.read) or set(other.written) & set(reach.read)
            self.one_at_a_time |= bool(meet) and self._scenario.parallel > 1
        changed = before != (len(self._apart), self.one_at_a_time)
        self._traces.append(trial.model_copy(update={"reach": reach.model_copy(update={"starts_over": changed})}))
        return changed

    def variables(self, cell: Cell) -> dict[str, str]:
        """Those that give a side a home of its own: links to all that the user's holds, but for the leftovers."""
        if not self._apart:
            return {}
        home = self._folder / f"home-{len(self._apart)}-{cell_id(untraced(cell))}"
        if not home.exists():
            self._mirror(Path(), home)
        usual = {name: Path(os.environ[name]) for name in _HOME_VARIABLES if name in os.environ}
        return {
            name: str(home / path.relative_to(self._home))
            for name, path in usual.items()
            if path.is_relative_to(self._home)
        }

    def _mirror(self, inside: Path, copy: Path) -> None:
        copy.mkdir()
        for entry in (self._home / inside).iterdir() if (self._home / inside).is_dir() else ():
            if any(inside / entry.name in path.parents for path in self._apart):
                self._mirror(inside / entry.name, copy / entry.name)
            elif entry.is_dir() or entry.lstat().st_ctime < self._since:
                (copy / entry.name).symlink_to(entry)
