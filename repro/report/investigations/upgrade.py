"""The answer of a bisection between two environments."""

import re
import shlex
from collections.abc import Iterable, Iterator

from repro.model.lock import Difference, pypi_name
from repro.model.matrix import ENVIRONMENT
from repro.model.results import ClaimResult, Culprit, MixedEnvironment, Results, UpgradeResult
from repro.model.symptoms import OUTPUT, WARNINGS
from repro.model.upgrades import PYTHON
from repro.report import figures, markdown, words
from repro.report.answers import Overview, ScenarioAnswer
from repro.report.investigations.base import View
from repro.report.markdown import MOST_ROWS
from repro.report.opening import NextStep, Opening
from repro.report.telling import Teller

STATES = {"good": "Good", "bad": "Bad", "fails_otherwise": "Fails in another way", "unavailable": "Unavailable"}
_PINS_WITH = {"uv.lock": "uv add", "poetry.lock": "poetry add"}


class UpgradeView(View):
    template = "page/upgrade.html"
    states = STATES

    @staticmethod
    def handles(results: Results) -> bool:
        return results.upgrade is not None

    @property
    def upgrade(self) -> UpgradeResult:
        assert self.results.upgrade
        return self.results.upgrade

    @property
    def ends(self) -> ClaimResult:
        return self.results.claims[0]

    def title(self, top: Overview) -> str:
        return f"Which package: {self.upgrade.good} → {self.upgrade.bad}"

    def evidence_heading(self, top: Overview, scenario_title: str) -> str:
        return "The bad end against the good end"

    def opening(self) -> Opening:
        details = [*filter(None, [self.tested()]), *self.details()]
        return Opening(self.ends.verdict, self.answer(), details, list(self._steps()), stand_in=self.ends.stand_in)

    def _steps(self) -> Iterator[NextStep]:
        upgrade, teller = self.upgrade, Teller(self.run)
        if self.ends.verdict != "reproduced":
            yield from teller.steps(self.ends)
            return
        if upgrade.pins and (command := self._pinning()):
            yield NextStep("To use what was tested", command)
        if upgrade.finished and "--explain" not in teller.asked.words:
            yield from teller.explain(self.ends)

    def _pinning(self) -> str | None:
        """Only conda changes the interpreter, or reads the pin of a build."""
        pins, end = self.upgrade.pins, self.upgrade.bad.partition(",")[0]
        spec = self.run.plan.environments.get(str(self.ends.candidate_cell[ENVIRONMENT])) if self.run else None
        of_conda = {_name(text) for text in spec.packages} - {PYTHON} if spec else set()
        if of_conda and all(_name(pin) in (*of_conda, PYTHON) for pin in pins):
            return f"conda install {shlex.join(pins)}"
        if any(_name(pin) in (*of_conda, PYTHON) or re.match(r"[^<>=]+=[^=]", pin) for pin in pins):
            return None
        tool = next((tool for ending, tool in _PINS_WITH.items() if end.endswith(ending)), "pip install")
        return f"{tool} {shlex.join(pins)}"

    def answer(self) -> str:
        upgrade = self.upgrade
        said = list(_causes(upgrade.culprits)) if upgrade.culprits else [self._no_culprit()]
        if count := len(upgrade.cleared):
            said.append("The other change is cleared." if count == 1 else f"The other {count:,} changes are cleared.")
        if not upgrade.finished:
            said.append("The search is not finished: run it again with --resume.")
        return " ".join(filter(None, said))

    def _no_culprit(self) -> str:
        upgrade, ends = self.upgrade, self.ends
        moved = f"They differ in {figures.count(len(upgrade.changes), 'package')}."
        if ends.verdict == "not_reproduced":
            return f"No package is to blame: {upgrade.bad} is no worse than {upgrade.good}. {moved}"
        if ends.verdict != "reproduced":
            return f"{upgrade.good} and {upgrade.bad} could not be told apart. {ends.reason} {ends.remedy or ''}"
        worse = f"{upgrade.bad} is worse than {upgrade.good}"
        if not upgrade.finished:
            return f"{worse}."
        if upgrade.copies and upgrade.copies.verdict not in ("reproduced", "not_reproduced"):
            return f"{worse}, but copies with their packages could not be told apart. {upgrade.copies.reason}"
        if not upgrade.changes or (upgrade.copies and upgrade.copies.verdict == "not_reproduced"):
            return (
                f"{worse}, but the versions of their packages do not explain it. "
                "Look at edited files, other builds, the system's libraries and the environment variables."
            )
        return f"{worse}, but no package was confirmed as the cause: several may each add a little. {moved}"

    def tested(self) -> str | None:
        upgrade = self.upgrade
        if not upgrade.pins_work:
            test = upgrade.pin_test
            if not test or not upgrade.finished:
                return None
            why = "is still worse" if test.verdict == "reproduced" else f"could not be judged. {test.reason}"
            return words.sentence(f"No pin is suggested: with this taken back, {upgrade.bad} {why}")
        gone = [one.package for one in upgrade.culprits if one.good is None]
        ways = [f"{word} {words.listed(names)}" for word, names in (("with", upgrade.pins), ("without", gone)) if names]
        end = f"a copy of {upgrade.bad}" if upgrade.copies else upgrade.bad
        back = [f"{one.package} {one.after}" for one in self._others(upgrade.held_back) if one.after]
        also = f" That also brings back {words.listed(back)}." if back else ""
        return f"Tested: {end} {' and '.join(ways)} works.{also}"

    def details(self) -> Iterator[str]:
        upgrade = self.upgrade
        for culprit in upgrade.culprits:
            step = f"{culprit.last_good or 'absent'} → {culprit.first_bad or culprit.bad or 'absent'}"
            yield f"{culprit.package} {step}: {_figures(culprit.step)}"
            if moves := [one for one in self._others(culprit.moves_with) if one.before and one.after]:
                yield f"{culprit.package} cannot change without {_listed(moves)}, so the cause may lie there."
            if culprit.unjudged:
                yield f"It may have begun earlier: {words.listed(culprit.unjudged)} could not be judged."
        if upgrade.culprits:
            yield from words.caveats(self.ends)
        elif self.ends.verdict in ("reproduced", "not_reproduced"):
            ends = Teller(self.run).opening(self.ends)
            yield from (ends.sentence, *ends.details)
        else:
            yield from filter(None, [words.measured(self.ends), *words.caveats(self.ends)])
        if upgrade.copies:
            yield "The search ran in locked copies of the two ends, with the same releases from PyPI."
        if self.ends.stand_in_reason:
            yield f"Stand-in: {self.ends.stand_in_reason}"

    def _others(self, differences: Iterable[Difference]) -> list[Difference]:
        """conda splits a package's own library from it, as libtorch is."""
        own = {f"lib{culprit.package}" for culprit in self.upgrade.culprits}
        return [one for one in differences if one.package not in own]

    def change_state(self, change: Difference) -> str:
        if any(culprit.package == change.package for culprit in self.upgrade.culprits):
            return "Culprit"
        if any(one.package == change.package for one in self.upgrade.held_back):
            return "Taken back with the pin"
        return "Cleared" if change.package in self.upgrade.cleared else ""

    def changes(self) -> list[Difference]:
        """The culprits first."""
        order = ("Culprit", "Taken back with the pin", "Cleared", "")
        return sorted(self.upgrade.changes, key=lambda change: order.index(self.change_state(change)))

    def contents(self, mixed: MixedEnvironment) -> str:
        moved = [name for name in mixed.moved if name not in mixed.releases]
        kept = [change.package for change in self.upgrade.changes if change.package not in mixed.moved]
        pins = [f"{name} {release}" for name, release in mixed.releases.items()]
        end, age, others = ("bad", "old", kept) if len(kept) < len(moved) else ("good", "new", moved)
        others.sort(key=lambda name: all(culprit.package != name for culprit in self.upgrade.culprits))
        parts = [*pins, *([f"the {age} {words.listed(others, limit=5)}"] if others else [])]
        return f"The {end} end, with {', and '.join(parts)}"

    def summary(self) -> Iterator[str]:
        yield from self.opening().blocks()
        if self.upgrade.mixed:
            rows = [(self.contents(one), STATES[one.state], str(one.trials)) for one in self.upgrade.mixed[:MOST_ROWS]]
            title = f"The search: {figures.count(len(self.upgrade.mixed), 'mixed environment')}"
            yield markdown.folded(title, markdown.table(("Environment", "State", "Trials"), rows))

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        yield from ()

    def terminal_lines(self) -> list[str]:
        return self.opening().lines()


def _name(pin: str) -> str:
    return pypi_name(re.split(r"[ <>=!]", pin)[0])


def _listed(differences: Iterable[Difference]) -> str:
    return words.listed((f"{one.package} ({one.before} → {one.after})" for one in differences), limit=5)


def _figures(step: ClaimResult) -> str:
    return " ".join([words.sentence(words.measured(step) or step.metric), *words.evidence(step)])


def _named(culprit: Culprit) -> str:
    if culprit.bad is None:
        return f"the removal of {culprit.package}"
    if culprit.good is None:
        return f"the addition of {culprit.package} {culprit.bad}"
    return f"{culprit.package} {culprit.first_bad or culprit.bad}"


def _causes(culprits: list[Culprit]) -> Iterator[str]:
    causes: dict[frozenset[str], list[Culprit]] = {}
    for culprit in culprits:
        causes.setdefault(frozenset([culprit.package, *culprit.together_with]), []).append(culprit)
    for number, cause in enumerate(causes.values()):
        first, step, ending = cause[0], cause[0].step, "s" * (len(cause) == 1)
        who = words.listed(map(_named, cause)) + (" together" if len(cause) > 1 else " alone also" if number else "")
        who = who.replace("the", "The", 1) if who.startswith("the ") else who
        if first.failure:
            place = f", at {first.place}" if first.place else ""
            message = words.one_line(first.failure.strip().partition("\n")[0])
            yield words.sentence(f"{who} break{ending} it{place}: {words.clip(message, 200)}")
        elif step.unit == "rate" and step.metric in (OUTPUT, WARNINGS):
            yield f"{who} " + (
                f"change{ending} its output." if step.metric == OUTPUT else f"bring{ending} a new warning."
            )
        else:
            levels = words.values(step, step.metric) if step.candidate is not None else "no longer has a value"
            yield f"{who} make{ending} it worse: {step.metric} {levels}."
