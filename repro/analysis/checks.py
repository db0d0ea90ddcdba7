"""Every reason to withdraw a verdict that the figures alone would give. The first that applies is the one shown."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from repro.analysis import doubts, load, modes, screened
from repro.analysis.comparisons import largest, memory, number, time
from repro.analysis.comparisons.base import Case, Comparator, Compared, Finding
from repro.analysis.comparisons.first_method import FirstLargest
from repro.analysis.comparisons.output import OutputComparator
from repro.analysis.printed.differences import Findings, Tolerance, find_differences, is_programs_item
from repro.analysis.verdicts import without_figures
from repro.analysis.wording import with_remarks, withdrawn
from repro.model.matrix import Verdict
from repro.model.plan import PlannedClaim, Verification
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison
from repro.model.verification import Newest, Sighting, Understood
from repro.model.versions import meets, unreleased


@dataclass(frozen=True)
class Verified(Compared[Comparator]):
    """The verdict on a report's symptom, whether or not a good version was compared."""

    plan: Verification
    seen: Sighting | None = None
    other: str | None = None
    """Another symptom, which plainly differs."""
    newest: Newest | None = None

    @property
    def report(self) -> Understood:
        return self.plan.understood

    @property
    def has_reference(self) -> bool:
        """Whether the verdict was reached against eager mode or the CPU."""
        return any("against" in remark.data for remark in self.found.remarks)

    def differences(self, tolerance: Tolerance) -> Findings:
        """Between the outputs of the good version and the bad one."""
        rounds = [(good, bad) for _, good, bad in self.evidence.shared_rounds(*self.cells)]
        return find_differences(rounds, tolerance, seeded=self.claim.seeded)


class Check(NamedTuple):
    code: str | None
    """Of its reason, in `wording.REASONS`. None if `finds` gives a whole reason."""
    withdraws: tuple[Verdict, ...]
    on: tuple[type, ...]
    """Exactly these comparators, `Verified` or `Screened`. With none it is for every `Case`."""
    finds: Callable[[Any], Finding]
    becomes: Verdict = "inconclusive"

    def reason(self, case: Case | screened.Screened) -> Reason | None:
        found = self.finds(case)
        if isinstance(found, Reason):
            return found
        return Reason(code=str(self.code), data=found if isinstance(found, dict) else {}) if found else None


def _unmet_need(case: Verified) -> Finding:
    return next((need.because for need in case.report.needs if need.kind not in ("gpu", "model")), None)


def _too_rare(case: Verified) -> Finding:
    if not case.report.intermittent or not case.plan.good:
        return None
    seen = map(case.comparator.value, case.evidence.trials(case.candidate).values())
    return {
        "count": 0,
        "rounds": sum(isinstance(one, float) for one in seen),
        "percent": 100 * case.claim.margin.amount,
    }


def _catches_failures(case: Verified) -> Finding:
    """Without a traced trial, nothing says what it caught."""
    catches = re.search(r"(?m)^\s*except\b(?! \(?(?:Import|Module))", case.report.script)
    return case.report.symptom == "failure" and bool(catches) and not case.program.traced


def _within_tolerances(case: Verified) -> Finding:
    claim, report = case.claim, case.report
    is_stated = report.symptom == claim.name == "output"
    if not is_stated or not case.plan.good or report.shown or (claim.rtol, claim.atol) != (None, None):
        return None
    return bool(case.differences(Tolerance(0, 0)).shown)


def _other_version(case: Verified) -> Finding:
    plan, reported = case.plan, case.report.bad
    if plan.given and plan.other_version:
        trials = case.evidence.trials(case.candidate).values()
        found = {one.ran_on.packages.get(case.report.package) or one.ran_on.torch or "" for one in trials}
        is_theirs = reported and not unreleased(reported) and all(one and meets(one, reported) for one in found)
        return not is_theirs and reason("other_environment", used=plan.bad)
    if plan.other_version and not reported:
        return reason("no_version", used=plan.bad)
    return plan.other_version and {"reported": reported, "used": plan.bad}


def _other_platform(case: Verified) -> Finding:
    report = case.report
    return bool(report.platform) and not report.origins["bad"].flag and {"platform": report.platform}


def _good_was_assumed(case: Verified) -> Finding:
    """That the bad version neither fails nor warns is known without a good one."""
    return case.report.good_assumed and case.report.symptom not in ("failure", "warning") and {"good": case.plan.good}


def _shows_on_newest(case: Verified) -> Finding:
    newest = case.newest
    return newest is not None and newest.state == "bad" and {"version": case.plan.bad, "newest": newest.version}


def _good_has_it_too(case: Verified) -> Finding:
    if not (case.seen and case.seen.good_count) or case.report.good_assumed:
        return None
    return {"good": case.plan.good, "count": case.seen.good_count, "rounds": case.seen.good_trials}


def _only_stray_lines(case: Verified) -> Finding:
    """One release of a library may print what another does not. A line of the script has some word of its source."""
    claim, report = case.claim, case.report
    if claim.name != "output" or claim.is_alone or case.has_reference:
        return None
    found = case.differences(Tolerance(claim.rtol, claim.atol))
    lines = [one.lone_line for one in found.shown if is_programs_item(one.item, found.trials)]
    known = "\n".join([*report.shown, *report.wanted, *report.said])

    def is_stray(line: str | None) -> bool:
        words = re.findall(r"[A-Za-z]{3,}", line or "")
        return line is not None and line.strip() not in known and not any(word in report.script for word in words)

    return bool(found.shown) and all(map(is_stray, lines)) and {"good": case.plan.good}


def _error_may_be_wanted(case: Verified) -> Finding:
    """Only another version or mode tells the error that is missing from the one that rightly comes."""
    doubts = (doubt for doubt in case.report.doubts if doubt.code == "error_may_be_wanted")
    return not (case.plan.good or case.has_reference) and next(doubts, None)


SAME: tuple[Verdict, ...] = ("not_reproduced",)
WORSE: tuple[Verdict, ...] = ("reproduced",)
EITHER = SAME + WORSE
EVERY: tuple[type, ...] = ()
NUMBER, WALL_CLOCK, PRINTED_TIME = (
    (number.NumberComparator,),
    (time.WallClockComparator,),
    (time.PrintedTimeComparator,),
)
LARGEST, OUTPUT, REPORT = (largest.LargestComparator, FirstLargest), (OutputComparator,), (Verified,)
TEST = (screened.Screened,)

CHECKS: tuple[Check, ...] = (
    # The measure cannot show it.
    Check("fixed_time", SAME, NUMBER, number.fixed_time),
    Check("zero_timing", SAME, NUMBER, number.zero_timing),
    Check("maybe_rounding", WORSE, NUMBER, number.maybe_rounding),
    Check("curves_disagree", EITHER, NUMBER, number.curves_disagree),
    Check("earlier_value_worse", SAME, NUMBER, number.earlier_value_worse),
    Check("fixed_seed", EITHER, NUMBER, number.fixed_seed),
    Check("direction_unknown", SAME, NUMBER, number.direction_unknown),
    Check("top_of_search", SAME, LARGEST, largest.fits_at_the_top),
    Check("fixed_time_unprinted", EITHER, WALL_CLOCK, lambda case: "fixed_time" in case.program.traits),
    Check("too_short", WORSE, WALL_CLOCK, time.too_short),
    Check("too_little_work", SAME, WALL_CLOCK, time.too_little_work),
    Check("clock_disagrees", WORSE, PRINTED_TIME, time.clock_disagrees),
    Check("may_be_no_timing", WORSE, PRINTED_TIME, time.may_be_no_timing),
    Check("too_many_timings", SAME, PRINTED_TIME, time.too_many_timings),
    # Something in the output was not read.
    Check("output_sometimes_differs", SAME, OUTPUT, lambda case: case.comparator.sometimes_differs()),
    Check("unreadable_file_differs", SAME, OUTPUT, lambda case: case.comparator.unsure("unreadable_file_differs")),
    Check("messages_differ", SAME, OUTPUT, lambda case: case.comparator.unsure("messages_differ")),
    Check("text_replaced", SAME, OUTPUT, lambda case: case.comparator.unsure("text_replaced")),
    Check("result_gone", SAME, OUTPUT, lambda case: case.comparator.unsure("result_gone")),
    Check("unreadable_file_varies", SAME, OUTPUT, lambda case: case.comparator.file_varies()),
    Check("output_always_varies", SAME, OUTPUT, lambda case: case.comparator.always_varies()),
    Check("no_output", SAME, OUTPUT, lambda case: case.comparator.no_output()),
    Check("output_cut", SAME, OUTPUT, lambda case: case.comparator.was_cut()),
    Check("duration_differs", SAME, OUTPUT, lambda case: case.comparator.unsure("duration_differs")),
    Check("size_differs", SAME, OUTPUT, lambda case: case.comparator.unsure("size_differs")),
    # The trials did not run what the claim is about.
    Check("nothing_ran", SAME, EVERY, doubts.nothing_ran),
    Check("nothing_compiled", SAME, EVERY, modes.nothing_compiled),
    Check("same_device", SAME, EVERY, modes.same_device),
    Check("wrong_version", SAME, EVERY, doubts.wrong_version),
    Check("swallows_failure", SAME, EVERY, doubts.swallows_failure),
    Check("file_missing", SAME, EVERY, doubts.file_missing),
    Check("leftovers_shared", SAME, EVERY, doubts.leftovers_shared),
    Check("work_skipped", SAME, EVERY, doubts.work_skipped),
    Check(None, SAME, EVERY, doubts.nothing_differing_ran),
    Check("left_without_gpu", SAME, EVERY, doubts.left_without_gpu),
    Check("said_it_skips", SAME, EVERY, doubts.said_it_skips),
    Check("files_left_out", SAME, EVERY, doubts.files_left_out),
    # The sides differ outside what was measured.
    Check("slower_as_a_whole", SAME, NUMBER + WALL_CLOCK + PRINTED_TIME, time.slower_as_a_whole),
    Check("libraries_differ", WORSE, (memory.MemoryComparator,), memory.libraries_differ),
    Check("imports_decide", EITHER, NUMBER, memory.imports_decide),
    Check("load_decides", EITHER, NUMBER + WALL_CLOCK + PRINTED_TIME, load.load_decides),
    # One test of a suite cannot be judged.
    Check(None, EITHER, TEST, screened.lacks_something, "not_run"),
    Check("tests_need_more", SAME, TEST, lambda test: test.need, "not_run"),
    Check("fails_differently", SAME, TEST, screened.fails_differently),
    Check("test_changed", WORSE, TEST, lambda test: test.changed and {"failure": test.changed}),
    Check("outcomes_differ", SAME, TEST, screened.neither_broke_nor_mended),
    Check(None, EITHER, TEST, screened.is_unsteady),
    # This run cannot say that the report is wrong.
    Check(
        "fell_back_to_cpu", SAME, REPORT, lambda case: case.report.prefers_gpu and not doubts.had_gpu(case), "not_run"
    ),
    Check(None, SAME, REPORT, _unmet_need),
    Check("nothing_ran", SAME, REPORT, doubts.nothing_ran),
    Check("too_rare", SAME, REPORT, _too_rare),
    Check("catches_failures", SAME, REPORT, _catches_failures),
    Check("leak_may_be_small", SAME, REPORT, lambda case: case.report.leaks),
    Check("within_tolerances", SAME, REPORT, _within_tolerances),
    Check("output_was_guessed", SAME, REPORT, lambda case: case.claim.name == "output" and case.report.output_guessed),
    Check("other_version", SAME, REPORT, _other_version),
    Check(None, SAME, REPORT, lambda case: next(iter(case.report.doubts), None)),
    Check("other_platform", SAME, REPORT, _other_platform),
    Check("good_was_assumed", SAME, REPORT, _good_was_assumed),
    Check("something_else_differs", SAME, REPORT, lambda c: c.other and {"symptom": c.claim.name, "other": c.other}),
    Check("shows_on_newest", SAME, REPORT, _shows_on_newest),
    # Nor that it is right.
    Check("good_has_it_too", WORSE, REPORT, _good_has_it_too),
    Check("only_stray_lines", WORSE, REPORT, _only_stray_lines),
    Check(None, WORSE, REPORT, _error_may_be_wanted),
)


def _is_for(check: Check, case: Case | screened.Screened) -> bool:
    if isinstance(case, Verified | screened.Screened):
        return check.on == (type(case),)
    return check.on == EVERY or (isinstance(case, Compared) and type(case.comparator) in check.on)


def _first(case: Case | screened.Screened, verdict: Verdict) -> tuple[Check, Reason] | None:
    checks = (check for check in CHECKS if verdict in check.withdraws and _is_for(check, case))
    return next(((check, because) for check in checks if (because := check.reason(case))), None)


def doubt_about(case: Case, verdict: Verdict = "not_reproduced") -> Reason | None:
    """Why that verdict would not stand. For a plain `Case`: why equal outcomes say nothing, whatever is compared."""
    found = _first(case, verdict)
    return found and found[1]


def unjudged(claim: PlannedClaim, test: screened.Screened) -> Comparison | None:
    """In place of the verdict that a test's first run points to, if a check withdraws that."""
    found = _first(test, "reproduced" if test.broke else "not_reproduced")
    return found and without_figures(claim, found[0].becomes, found[1], 1)


def checked(case: Compared[Any]) -> Comparison:
    """The comparison with its notes, and without its verdict if a check withdraws that."""
    found = case.found if isinstance(case, Verified) else case.comparator.described(case)
    if not (failed := _first(case, case.found.verdict)):
        return (
            found
            if isinstance(case, Verified)
            else with_remarks(
                found, *time.notes_on_the_whole(case), *memory.notes_on_imports(case), *load.notes_on_load(case)
            )
        )
    check, because = failed
    if check.becomes == "not_run":
        return without_figures(case.claim, "not_run", because, found.rounds)
    return withdrawn(found, because)
