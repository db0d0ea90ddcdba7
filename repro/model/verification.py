"""What `repro verify` understood of a report, and its answer."""

from datetime import date
from typing import Literal

from repro.model.accuracy import Accuracy
from repro.model.base import Record
from repro.model.matrix import FailsWith, Pattern, Reported, Verdict
from repro.model.reasons import Reason, reason

REPORTED_SCRIPT = "reported.py"
AGENT_SCRIPT = "--agent-script"
Symptom = Literal["failure", "time", "memory", "output", "warning"]
Against = Literal["version", "eager", "device", "script", "shown"]
"""What tells that a result is wrong: another version, eager mode, the CPU, the script's own check, or the report."""
ScriptAuthor = Literal["reporter", "user", "agent"]
Build = Literal["pypi", "conda", "cpu", "cuda", "other"]
"""PyPI's wheel, conda-forge's package, a wheel of PyTorch's own index, or a build that is on no registry."""


class Origin(Record):
    """Where one thing was read: a line of the report, or a flag."""

    line: int | None = None
    text: str = ""
    flag: str | None = None


class Need(Record):
    """Something that the script uses and the report does not bring."""

    kind: Literal["gpu", "device", "file", "model", "download", "module", "name", "syntax", "two_versions", "compiler"]
    name: str
    line: int | None = None

    @property
    def because(self) -> Reason:
        return reason(f"needs_{self.kind}", name=self.name, where=f" (line {self.line})" if self.line else "")


class OtherScript(Record):
    """Another choice among the report's blocks. The fields are those of `Understood`."""

    script: str
    script_lines: list[tuple[int, int]] = []
    edits: list[str] = []
    output_guessed: bool = False


def script_name(index: int) -> str:
    """The likeliest script is number 0."""
    return f"reported_{index + 1}.py" if index else REPORTED_SCRIPT


class Understood(Record):
    """What was read. It allows nothing, whoever read it."""

    title: str = ""
    url: str | None = None
    package: str
    good: str | None = None
    """A release, a series such as 2.1, or `<2.1` for the last release before that one."""
    good_assumed: bool = False
    """The report does not say that this version is good."""
    bad: str | None
    """None if the report names no release, but only a branch or a commit, or nothing."""
    written: date | None = None
    symptom: Symptom | None = None
    """None if the report does not say. Any of the five then counts."""
    other_symptoms: list[Symptom] = []
    """Those that the report may mean as well. One of them is the answer if it shows and `symptom` does not."""
    fails_with: FailsWith | None = None
    warns_with: Pattern | None = None
    said: list[str] = []
    """The report's sentences and pasted output. A failure whose message stands in one of them is the report's."""
    logs: str | None = None
    """The kind of torch's log, such as `graph_breaks`, whose entries the report complains of."""
    disagree: bool = False
    """The report says that two results should be equal, and are not."""
    silent: bool = False
    """The report says that an error or a warning should come, and does not."""
    intermittent: bool = False
    leaks: bool = False
    """The report says that memory keeps growing."""
    shown: list[str] = []
    """The lines of output that the report shows as wrong."""
    wanted: list[str] = []
    """Those that it shows as right."""
    output_guessed: bool = False
    """The script prints nothing by itself, and was made to print its results."""
    python: str | None = None
    build: Build | None = None
    build_overruled: bool = False
    """--build names another build than the report shows."""
    cuda: str | None = None
    """The CUDA that the reporter's torch was built for."""
    platform: str | None = None
    """The reporter's system or processor, if it is not Linux on x86-64."""
    prefers_gpu: bool = False
    """The script uses a GPU where there is one, and the reporter seems to have one."""
    packages: dict[str, str] = {}
    """The other packages that the script needs, each with the report's version or range, or with "" for none."""
    from_conda: list[str] = []
    """Those of `packages` that an environment.yml takes from conda."""
    left_out: list[str] = []
    """Packages that the report lists and the script does not need."""
    reported: Reported | None = None
    script: str
    script_lines: list[tuple[int, int]] = []
    """The first and the last line of each part of the report that the script was made from."""
    edits: list[str] = []
    other_scripts: list[OtherScript] = []
    """They are tried in turn, while none has shown the symptom."""
    doubts: list[Reason] = []
    """Where the report may have been misread. With any, the verdict is never `not_reproduced`."""
    needs: list[Need] = []
    origins: dict[str, Origin] = {}
    """By the name of the field."""
    notes: list[str] = []

    @property
    def scripts(self) -> list[str]:
        return [self.script, *(other.script for other in self.other_scripts)]

    @property
    def script_by(self) -> ScriptAuthor:
        flag = self.origins.get("script", Origin()).flag
        return "agent" if flag == AGENT_SCRIPT else "user" if flag else "reporter"

    @property
    def needs_gpu(self) -> bool:
        return any(need.kind == "gpu" for need in self.needs)

    def with_script(self, index: int) -> "Understood":
        return self.model_copy(update=dict(self.other_scripts[index - 1])) if index else self

    def means(self, symptom: Symptom) -> bool:
        return self.symptom in (symptom, None) or symptom in self.other_symptoms


class Sign(Record):
    """How one trial shows what a report says."""

    code: Literal["fails", "catches", "warns", "logs", "prints", "check_fails", "results_differ", "silent", "leaks"]
    symptom: Symptom
    against: Against | None = None
    quotes: list[str] = []
    """The exception or the warning, or the lines of output."""
    line: int | None = None
    """In the script as it was run."""


class Sighting(Sign):
    """A sign, and how often it came."""

    count: int
    trials: int
    good_count: int = 0
    good_trials: int = 0


class Newest(Record):
    version: str
    state: Literal["bad", "good", "unknown"]


class Answer(Record):
    """The one verdict on a report."""

    verdict: Verdict
    symptom: Symptom | None
    package: str
    good: str | None
    bad: str
    """The release that the verdict is on."""
    against: Against | None = None
    accuracy: Accuracy | None = None
    given: bool = False
    """`bad` is the name of the environment that --with gives."""
    sighting: Sighting | None = None
    also_tried: list[str] = []
    """The other releases that stood in for the reporter's, and did not show it."""
    newest: Newest | None = None
    fixed_in: str | None = None
    """The first release that was shown to be good again, where that was searched for."""
    unjudged: list[str] = []
    """The releases just before that one which could not be judged. The fix may be in one of them."""
    script_by: ScriptAuthor = "reporter"
    script_name: str = REPORTED_SCRIPT
    edits: list[str] = []
    also_seen: list[Symptom] = []
    stand_in: bool = False
    stand_in_reason: str | None = None
    reason: str | None = None
    remedy: str | None = None
    because: Reason | None = None
    understood: Understood
