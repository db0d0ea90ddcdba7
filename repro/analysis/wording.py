"""The sentence and the remedy for each reason code. They are made last, and no code reads them."""

from typing import Any, NamedTuple, TypeVar

from repro.model.reasons import Reason
from repro.model.results import Comparison

Found = TypeVar("Found", bound=Comparison)


class Wording(NamedTuple):
    """Two `str.format` templates, filled from the reason's data."""

    text: str
    remedy: str | None = None


_RESUME = "Run again with --resume."
_CLAIM_FAILED = "claim the metric 'failed'"
_ON_A_GPU = "Run it on a machine that has a GPU."
_WHOLE_SCRIPT = "Complete the report's script at that line, and give the result with --script."
_OWN_SCRIPT = "Give --script with a script that does without it, or that has it in the same folder."
_FIND_GOOD = "Name one with --good, or search for one with --bisect."
SUBJECTS = {"baseline": "The baseline", "candidate": "The candidate", "both": "Each side"}

PROBLEMS = {
    "skipped": Wording("was skipped by the script: {why}", "Run it where the script's condition holds."),
    "failed": Wording("failed ({failure})", f"Read {{log}}. If this failure is the bug, {_CLAIM_FAILED}."),
    "timeout": Wording(
        "failed ({failure})", f"Raise the scenario's 'timeout', or {_CLAIM_FAILED} if the hang is the bug."
    ),
    "out_of_memory": Wording(
        "failed ({failure})", f"Give it more memory, or {_CLAIM_FAILED} if running out is the bug."
    ),
    "missing_dependency": Wording(
        "failed ({failure})", "Add what is missing to the environment, as NAME=VERSION on each side, or to 'files'."
    ),
    "environment_fault": Wording(
        "lacked something in its environment ({failure})",
        "Add a missing program or library under `packages`. In a container, write only to the working folder and /tmp.",
    ),
    "other_failure": Wording(
        "failed in another way than the one claimed ({failure})",
        "Fix that failure first, or change 'fails_with' if it is the bug.",
    ),
    "claimed_failure": Wording("failed", "Lower the margin, and raise 'rounds'."),
    "non_finite": Wording(
        "gave {value} for {metric}", f"If that is the bug, have the script raise on it, and {_CLAIM_FAILED}."
    ),
    "not_a_number": Wording("gave {value} for {metric}, which is no number", "Print it as a JSON number."),
    "no_gpu_used": Wording("used no GPU, so it has no peak_gpu_bytes", "Run it on a GPU."),
    "no_metric": Wording(
        "gave no metric named {metric}", "Print or log it, give a pattern, or correct the metric. {suggestion}"
    ),
    "no_curve": Wording("gave no curve of {metric}", "Print it with a numeric 'step', or leave out 'at'."),
    "no_step": Wording("has no {metric} at step {step:g}", "Choose a step that it prints."),
    "no_common_step": Wording(
        "printed {metric} at no step that the baseline printed", "Print it at the same steps on both sides."
    ),
    "no_timing": Wording("did not print its timing", "Print it in every run."),
    "other_output": Wording("gave another output", "Raise 'rounds': a rare difference needs more of them."),
    "new_warning": Wording("gave a new warning", "Raise 'rounds': a rare warning needs more of them."),
    "stated": Wording("{what}", "{remedy}"),
}
"""Why one trial gave no value. Each text completes "The candidate ..."."""
_MEND = "Give --bad if the script is written for another release, or mend it and give it with --script."
_IN_VERIFY = {
    "failed": f"{_MEND} If this failure is the bug, give --symptom failure.",
    "other_failure": _MEND,
    "timeout": "Raise --timeout.",
    "out_of_memory": "Run it on a machine with more memory.",
    "missing_dependency": "Add what is missing with --pins.",
    "environment_fault": "Add what is missing with --pins.",
    "non_finite": "If that is the bug, give --symptom output.",
}
"""The remedies for those problems where there is no matrix and no metric to change."""

_IN_SOME = "{subject} {what} in {count} of {rounds} rounds."
_BUSY = "The machine was busy: other programs used {others:.1f} of its {cores} cores."
_AGAINST_FLOAT64 = (
    "Against float64, the result of line {line} has an RMSE of {candidate_error:.3g} with {candidate}, "
    "and of {baseline_error:.3g} with {baseline}: {nearer} is nearer."
)
REASONS = {
    # Why a claim is not run, or is inconclusive.
    "obstacle": Wording("{reason}", "{remedy}"),
    "not_tried": Wording("The run stopped before this was tried.", _RESUME),
    "stopped": Wording("The run stopped after {rounds} of at most {budget} rounds.", _RESUME),
    "side_skipped": Wording("{subject} {what}.", "{problem_remedy}"),
    "never_a_value": Wording("{subject} {what} in all {rounds} rounds.", "{problem_remedy}"),
    "sometimes_no_value": Wording(_IN_SOME, "{problem_remedy}"),
    "within_margin_but_failed": Wording(f"{_IN_SOME} Otherwise it is within the margin.", "{problem_remedy}"),
    "too_many_lost_rounds": Wording(f"{_IN_SOME} That is too many to set aside.", "{problem_remedy}"),
    "baseline_always_fails": Wording(
        "The baseline failed in all {rounds} rounds, so nothing can be worse.", "Choose a baseline that works."
    ),
    "both_always_fail": Wording(
        "Both sides failed in all {rounds} rounds, so nothing was compared.", "Choose a baseline that works."
    ),
    "no_test_ran": Wording("pytest ran no test on both sides: {why}", "Read {log}, and check the command's paths."),
    "no_test_passes": Wording("No test passes on either side. {test} fails on both with {failure}", "Read {log}."),
    "tests_need_more": Wording(
        "Tests that may pass by hand fail on both sides here ({count} of them). {test} needs {need}: {failure}",
        "Run them by hand, and deselect them here.",
    ),
    "outcomes_differ": Wording(
        "The test is {baseline} on the baseline and {candidate} on the candidate.", "Check that this is meant."
    ),
    "fails_differently": Wording(
        "It fails on both sides, but differently: with {candidate} on the candidate, and {baseline} on the baseline.",
        "Run it by hand on the candidate.",
    ),
    "flaky_test": Wording(
        "It is flaky: it failed in {failures} of {trials} more runs, with no clear difference between the sides.",
        "Make the test steady.",
    ),
    "not_alone": Wording(
        "The sides differed in one run, and in none of {trials} more runs.", "The test is flaky. Make it steady."
    ),
    "test_changed": Wording(
        "The candidate changes what this test expects. On the candidate, the baseline's version fails with {failure}",
        "Check that the new behaviour is meant.",
    ),
    "test_deleted": Wording("The candidate deletes this test, or no longer selects it."),
    "test_loosened": Wording("The candidate loosens this test, and the baseline's version no longer passes."),
    "test_skipped": Wording("The candidate skips this test, and the baseline's version no longer passes."),
    "test_xfailed": Wording("The candidate marks this test xfail, and the baseline's version no longer passes."),
    "test_new": Wording("The baseline does not run this test."),
    "test_in_suite": Wording("It shows only when the other tests run too."),
    "test_fails": Wording("It fails with {failure}"),
    "fails_outside_tests": Wording("It fails outside any test: {failure}"),
    "test_fixed": Wording("It is fixed. On the baseline it fails with {failure}"),
    "stops_tests": Wording("Tests that this keeps from running: {count}."),
    "top_of_search": Wording(
        "The baseline fits at the top of the search, so its largest value is not known.", "Raise 'high', or cap memory."
    ),
    "few_rounds_much_worse": Wording(
        "Most rounds are within the margin, but {count} of {rounds} are so much worse that the mean may be past it.",
        "If those rounds are the bug, set 'average: mean' and raise 'rounds'.",
    ),
    "near_margin": Wording(
        "After {rounds} rounds the interval still spans the margin.",
        "The effect is too near the margin: choose another margin.",
    ),
    "needs_more_rounds": Wording(
        "After {rounds} rounds the interval still spans the margin.",
        "About {needed} rounds would decide it: raise 'rounds', or cut noise.",
    ),
    "too_few_rounds": Wording(
        "{rounds} rounds are too few to tell an effect from noise.", "Raise 'rounds' to {needed} or more."
    ),
    "may_be_rare": Wording(
        "It did not happen in {rounds} rounds, which is too few to exclude a rate of {margin:.0%}.",
        "{needed} rounds would decide it: raise 'rounds'.",
    ),
    "fixed_seed": Wording(
        "The script fixes its own seed, so all {rounds} rounds are one draw, and another seed may reverse it.",
        "Take the seed from the variable REPRO_SEED. If any change with this seed is the bug, compare the output.",
    ),
    "fixed_time": Wording(
        "The script repeats its work for a fixed time, so its wall clock does not show how fast the work is.",
        "Compare the timing that it prints: use the metric 'time'.",
    ),
    "nothing_ran": Wording(
        "The script only defines things and calls none of them, so neither side ran anything.",
        "Call the code from the script, or run it with the program that it is written for, such as pytest.",
    ),
    "fixed_time_unprinted": Wording(
        "The script repeats its work for a fixed time and prints no timing, so nothing shows how fast the work is.",
        "Print the timing with its unit, as in 'took 1.2 ms'.",
    ),
    "too_short": Wording(
        "The wall clocks differ by less than {seconds:g} s, which a program's start and exit can cause alone.",
        "Give the program more work, or have it print its own timing.",
    ),
    "too_little_work": Wording(
        "The program prints no timing, and its own work takes under {seconds:g} s, too little for the wall clock.",
        "Give the program more work, or have it print its own timing.",
    ),
    "clock_disagrees": Wording(
        "The timing in '{line}' rose, but the program as a whole took no longer.",
        "If that number is what matters, print it in a JSON line and name it with --metric.",
    ),
    "may_be_no_timing": Wording(
        "The number in '{line}' rose, but nothing shows that it is a time, and the wall clock does not confirm it.",
        "If it is a time, print it with its unit, as in 'took 1.2 ms'.",
    ),
    "too_many_timings": Wording(
        "The program prints {count} timings, and only the {most} longest were compared.", "Print fewer of them."
    ),
    "no_output": Wording(
        "Neither side saves, prints or logs a result, so there is no output to compare.",
        "Print the result, or save it.",
    ),
    "messages_differ": Wording(
        "Only a message differs: '{baseline}' against '{candidate}'.",
        "If that is a result, print it on standard output.",
    ),
    "text_replaced": Wording(
        "Only a fixed text differs, which may be a result: '{baseline}' against '{candidate}'.",
        "Check that the new text is meant.",
    ),
    "size_differs": Wording(
        "Only a size differs, which may be the program's memory or a result: '{baseline}' against '{candidate}'.",
        "To compare memory, claim the metric 'memory'.",
    ),
    "unreadable_file_varies": Wording(
        "The bytes of {file} change from run to run, in a format that repro cannot read, so it was not compared.",
        "Save it without a date, or in a format that repro reads.",
    ),
    "result_gone": Wording(
        "The candidate no longer prints a part of '{baseline}', so that could not be compared.",
        "Print it on both sides.",
    ),
    "duration_differs": Wording(
        "Only a duration differs, which may be a timing or a result: '{baseline}' against '{candidate}'.",
        "If it is a result, print it without its unit.",
    ),
    "output_always_varies": Wording(
        "Every number in the output changes from run to run on one side, so only a large shift could be seen.",
        "Fix the program's seed, as with torch.manual_seed(0).",
    ),
    "output_sometimes_differs": Wording(
        "Some runs differ in {place}, too few to rule out chance: '{baseline}' against '{candidate}'.",
        "Raise 'rounds'.",
    ),
    "unreadable_file_differs": Wording(
        "The bytes of {file} differ, in a format that repro cannot read; it may hold only another version or date.",
        "Save the result as text, .npy, .npz, safetensors or with torch.save.",
    ),
    "output_cut": Wording(
        "There is too much output to keep whole, and the part that was left out may differ.",
        "Print less and write fewer files, or save the result as an array.",
    ),
    "absent_from_reference": Wording("It does not happen with {baseline}."),
    "reference_goes_otherwise": Wording(
        "The error comes with {baseline} too, but with {candidate} the script then goes another way."
    ),
    "reference_goes_alike": Wording(
        "The error comes with {baseline} too, so it may be the right one, and {candidate} does not change that.",
        "Make the script fail only where the two differ, and give it with --script.",
    ),
    "differs_from_reference": Wording(
        "At line {line}, {candidate} gives {candidate_gives}, where {baseline} gives {baseline_gives}."
    ),
    "agrees_with_reference": Wording(
        "The results of {candidate} agree with those of {baseline}, in all {rounds} rounds."
    ),
    "sometimes_differs_from_reference": Wording(
        "The results of {candidate} and of {baseline} differ in {count} of {rounds} rounds, for an unknown reason.",
        "Give --script with a script that fixes its inputs.",
    ),
    "not_on_the_cpu": Wording("It was tried on the CPU, which did not show the report's failure."),
    "only_rounding": Wording(f"That is rounding. {_AGAINST_FLOAT64}"),
    "tf32_rounding": Wording(f"That is the rounding of TF32, and ends when TF32 is turned off. {_AGAINST_FLOAT64}"),
    "wrong_form": Wording(
        "That is more than rounding. In float64, the result of line {line} has the shape, the NaNs and the infinities "
        "that {nearer} gives."
    ),
    "wrong_result": Wording(f"That is more than rounding. {_AGAINST_FLOAT64}"),
    "nothing_compiled": Wording(
        "`compile=` took no effect: no compiled function ran on the {side}.",
        "Check that the program calls what torch.compile returns, and that TORCHDYNAMO_DISABLE is not set.",
    ),
    "same_device": Wording(
        "`device=` took no effect: the {side} used {used}.",
        "Run a program that uses CUDA, on a machine that has a GPU.",
    ),
    "wrong_version": Wording(
        "{subject} is named for {package} {version}, but it imported {file} in its place.",
        "Keep that folder off Python's path: look at PYTHONPATH, and at what the script adds to sys.path.",
    ),
    "swallowed": Wording("Only the candidate {how}, and goes on: {failure}"),
    "swallows_failure": Wording(
        "Only the candidate {how}, so it may not have done the same work: {failure}",
        f"If this failure is the bug, {_CLAIM_FAILED}.",
    ),
    "only_caught": Wording(
        "The candidate no longer stops, but only because it catches the error.", "Remove its cause."
    ),
    "not_traced": Wording(
        "The run stopped before a traced trial of each side had shown that the change ran.", "Run again with --resume."
    ),
    "trace_failed": Wording(
        "It could not be shown that the change ran, because the traced trial failed: {failure}",
        "See that trial's log. If it ran out of time, give a longer timeout.",
    ),
    "change_never_ran": Wording(
        "The change never ran: the program did not reach {places}.", "Compare with a program or a test that uses it."
    ),
    "lines_unreached": Wording("Some changed lines never ran: {places}."),
    "files_unseen": Wording(
        "It could not be shown that compiled code found its files, and none that the other side left: "
        "this system does not show its calls, as Linux 5.5 does."
    ),
    "never_called": Wording(
        "The sides differ in {packages}, which the program imported, but none of whose functions ran.",
        "Compare with a program that uses it.",
    ),
    "file_missing": Wording(
        "The program looked for {files}, which is on your machine, but trials did not get it.",
        "Commit it, or name it with --files or --data ('files' or 'data' in a matrix). If it is left from an earlier "
        "run, move it away.",
    ),
    "leftovers_shared": Wording(
        "One side's trials left {files} behind, and the other side read it.",
        "Run in a container, or let the program keep it in its working folder, its home or TMPDIR.",
    ),
    "work_skipped": Wording(
        "The script left out its work at {place}, so nothing was compared.", "Give it what it checks for there."
    ),
    "factors_unread": Wording(
        "Nothing that the program could see differs between the sides: it never read {factors}.",
        "Read the factors from the variable REPRO_PARAMS, or give each side its own environment.",
    ),
    "other_factors_read": Wording(
        "Nothing that the program reads differs between the sides: it reads {reads}, and never {factors}.",
        "Give the factor the name that the program reads.",
    ),
    "left_without_gpu": Wording(
        "The script ends early where it finds no GPU, and no trial of the candidate used one.", "Run it on a GPU."
    ),
    "said_it_skips": Wording(
        "The candidate ended after saying '{line}', so it may not have done its work.",
        "Give it what it lacks. If it did run, let it print a last line that says so.",
    ),
    "files_left_out": Wording(
        "The program names {files}, which is beside it, but trials did not get it, so they may have run other code.",
        "List it under the scenario's 'files' or 'data'. If it is left from an earlier run, move it away.",
    ),
    "zero_timing": Wording(
        "Both sides gave 0 for {metric} in every round, so nothing was timed.",
        "Print more digits, or give the program more work.",
    ),
    "maybe_rounding": Wording(
        "{metric} differs by more than the margin, but is so small that this may be rounding error.",
        "Take the inputs' seed from REPRO_SEED, so that their noise is measured, or give an absolute margin.",
    ),
    "direction_unknown": Wording(
        "{metric} is clearly lower, and its name does not say whether that is better or worse.",
        "Give --better higher or --better lower, or 'better' in the claim.",
    ),
    "curves_disagree": Wording(
        "The sides end at different steps. At step {step:g}, the last that both reached, {metric} gives one answer, "
        "and their own final values, {baseline:.4g} and {candidate:.4g}, give the other.",
        "Run both sides for the same steps, or print the final value once, with no step.",
    ),
    "earlier_value_worse": Wording(
        "The program prints {metric} several times with no new step, and only the last value was compared. "
        "Value number {place} is past the margin in every round: {baseline:.4g} became {candidate:.4g}.",
        "Give each value its own name, and make a claim on each.",
    ),
    "same_environment": Wording(
        "Nothing that the program could see differs between the sides: their environments hold the same packages.",
        "Check the versions that the two sides name.",
    ),
    "libraries_differ": Wording(
        "The peak rose by {mib:.1f} MiB, which may only be library code: the sides' imports differ by more.",
        "Give the program larger inputs, or give a margin in bytes.",
    ),
    "load_decides": Wording(
        f"{_BUSY} The time that trials waited for a core may account for the result.",
        "Run it again when the machine is idle.",
    ),
    "imports_decide": Wording(
        "This figure leaves out what imports take, and that is where the sides differ: "
        "{baseline:.0f} MiB in the baseline and {candidate:.0f} MiB in the candidate.",
        "Compare total_rss_bytes, which includes them.",
    ),
    "never_imported": Wording(
        "The sides differ in {packages}, which the program never imported.",
        "Compare versions of a package that it uses.",
    ),
    # Those that only `verify` gives.
    "needs_gpu": Wording("The script needs an NVIDIA GPU{where}.", _ON_A_GPU),
    "needs_device": Wording("The script needs the device `{name}`{where}, and repro runs only CPUs and NVIDIA GPUs."),
    "needs_file": Wording("The script reads the file `{name}`{where}, which the report does not bring.", _OWN_SCRIPT),
    "given_lacks_module": Wording(
        "The environment {environment} has no `{name}`, which the script needs.",
        "Install it there, or give --with another environment.",
    ),
    "needs_module": Wording("The script imports `{name}`{where}, which the report does not bring.", _OWN_SCRIPT),
    "needs_download": Wording("The script downloads `{name}`{where}, and a trial has no network.", _OWN_SCRIPT),
    "needs_model": Wording("The script needs the model `{name}`{where}.", "Fetch it with `--hf {name}`."),
    "needs_name": Wording("The script uses `{name}`{where}, which the report does not define.", _WHOLE_SCRIPT),
    "needs_two_versions": Wording(
        "One block saves a file with one version, and another{where} loads it with a second. A trial has one version.",
        "Give --script with the block that loads, and with the saved file in the same folder.",
    ),
    "needs_compiler": Wording("This torch cannot compile here: {name}.", "Give --with an earlier Python."),
    "fails_in_eager_mode_too": Wording(
        "The script fails here without torch.compile too, with {failure}", "Try the reporter's release with --bad."
    ),
    "needs_syntax": Wording("The script does not compile{where}.", _WHOLE_SCRIPT),
    "fell_back_to_cpu": Wording(
        "The script uses a GPU where there is one, as the reporter's did. On this machine's CPU it shows nothing.",
        _ON_A_GPU,
    ),
    "nothing_to_compare": Wording("The script runs, but the report names no good version to compare with.", _FIND_GOOD),
    "output_not_as_shown": Wording(
        "The script prints neither what the report shows nor what it expects, and the report names no good version.",
        _FIND_GOOD,
    ),
    "slow_or_hung": Wording(
        "{count} trials were still running after {seconds:g} s, but not at one statement: it may only be slow.",
        "Raise --timeout.",
    ),
    "too_rare": Wording(
        "It showed in {count} of {rounds} trials, which leaves open that it happens in up to {percent:.2g}% of runs.",
        "Raise --rounds.",
    ),
    "good_has_it_too": Wording(
        "It happens, but also with {good}, which the report calls good: there in {count} of {rounds} trials.",
        "Give an earlier --good.",
    ),
    "only_stray_lines": Wording(
        "The output differs from that of {good} only in lines that may be a library's.",
        "Make the script print or assert the result that is wrong, and give it with --script.",
    ),
    "error_may_be_wanted": Wording(
        "The report calls an error right, or says that one is missing, so this may be the error that rightly comes.",
        "Make the script fail where the error is missing, and give it with --script.",
    ),
    "good_was_assumed": Wording(
        "It is no worse than {good}, but the report does not say that {good} is good.",
        "Give --good.",
    ),
    "output_was_guessed": Wording(
        "The script prints nothing. The results that it was made to print are the same, but may not be those meant.",
        "Give a --script that prints the value in question.",
    ),
    "leak_may_be_small": Wording(
        "Memory did not grow by enough to measure, and a small leak would not show.",
        "Give a --script that loops longer.",
    ),
    "within_tolerances": Wording(
        "The outputs differ, but by less than the default tolerances, and the report does not show by how much.",
        "Give --rtol and --atol; with 0 for both, any difference counts.",
    ),
    "catches_failures": Wording(
        "The script does not fail, but it catches exceptions, so the failure may be hidden.",
        "Try --symptom output.",
    ),
    "something_else_differs": Wording(
        "The {symptom} that the report describes does not show, but the {other} plainly differs.",
        "Try --symptom {other}.",
    ),
    "no_version": Wording(
        "It does not happen with release {used}, and the report names no release, so it may have been fixed since.",
        "Give the reporter's release with --bad.",
    ),
    "other_environment": Wording("It does not happen in {used}, which does not have the reporter's release."),
    "version_unclear": Wording(
        "It does not happen with {version}, but the report may mean another of the versions that it names.",
        "Give --bad.",
    ),
    "shows_on_newest": Wording(
        "It does not happen with {version}, but it does with {newest}, so the report may mean a later version.",
        "Give --bad {newest}, with --bisect for the release that broke it.",
    ),
    "script_in_sentence": Wording(
        "It does not happen, but the code was taken from a sentence at line {line}, and may not be the whole script.",
        "Give the script with --script.",
    ),
    "block_untried": Wording(
        "It does not happen, but the block at line {line} of the report could not be run, and may be the one meant.",
        "Complete that block, and give it with --script.",
    ),
    "symptom_unclear": Wording(
        "The script runs with no {symptom}, but the report may mean something else.", "Give --symptom."
    ),
    "other_version": Wording(
        "It does not happen with release {used}, which says little of the reporter's {reported}.",
        "To ask about a release, give --bad.",
    ),
    "other_platform": Wording("It does not happen on Linux on x86-64, and the reporter uses {platform}."),
    "seen_alone": Wording("It showed in {count} of {rounds} trials."),
    "never_seen": Wording("It showed in none of {rounds} trials."),
    "hangs_alone": Wording("{count} of {rounds} trials were still at the same line of the script after {seconds:g} s."),
    "on_good_version": Wording("With {good} it showed in {count} of {rounds} trials, so that release is not cleared."),
    "good_not_compared": Wording("The good version, {good}, could not be compared. {why}"),
    # Notes beside a verdict.
    "wall_clock": Wording("This is the program's wall clock, less the time that it takes to import libraries."),
    "wall_clock_of_imports": Wording(
        "This is the time of the program's imports: it prints no timing, and its own work takes under {seconds:g} s."
    ),
    "printed_timing": Wording("This is the program's own timing, from the line '{line}'."),
    "slower_as_a_whole": Wording(
        "The whole program is slower, outside what was timed: {baseline:.3g} s became {candidate:.3g} s. "
        "The metric wall_seconds tests that."
    ),
    "sum_of_timings": Wording("This is the sum over all lines like '{line}', which the candidate prints more often."),
    "one_of_timings": Wording("This is the worst of the program's {count} timings, from the line '{line}'."),
    "peak_memory": Wording("This is the peak over all the program's processes, less what its imports take."),
    "peak_gpu_memory": Wording("This is the peak of torch's memory on the GPU."),
    "memory_growth": Wording("This is the memory that the program gains steadily while it runs."),
    "under_smallest_memory": Wording(
        "It rose by more than the margin, but a difference under {mib} MiB counts as none. "
        "To test it, give a margin in bytes."
    ),
    "first_difference": Wording("The first difference in {place}: '{baseline}' became '{candidate}'."),
    "tolerances": Wording("Numbers were compared with rtol {rtol:g} and atol {atol:g}."),
    "output_varies": Wording("Numbers that vary from run to run ({count} of them) were only checked for a shift."),
    "new_warning": Wording("Only the candidate warns: {warning}"),
    "imports_left_out": Wording(
        "This leaves out what imports take: {baseline:.0f} MiB in the baseline "
        "and {candidate:.0f} MiB in the candidate. The metric total_rss_bytes includes them."
    ),
    "not_positive": Wording(
        "Some values are not positive, so {margin} of the baseline's size is used as a difference."
    ),
    "zero_baseline": Wording(
        "The baseline is zero, so any worsening passes a relative margin. Consider an absolute one."
    ),
    "may_be_higher": Wording("The baseline fits at the top of the search, so its largest value may be higher."),
    "rounding": Wording(
        "The differences, up to {floor:.2g}, are rounding error. If they matter, give an absolute margin."
    ),
    "busy_machine": Wording(f"{_BUSY} An idle one may give other figures."),
    "load_moves_ratio": Wording(
        f"{_BUSY} The ratio is not the program's own: without the waiting for a core, it would be about {{ratio:.2g}}."
    ),
    "parts_at": Wording("The curves stay apart from step or epoch {step:g}."),
    "seeds_varied": Wording("An edit: the seed that is fixed at {places} was varied by round, equally on both sides."),
    "one_draw": Wording(
        "Every round gave the same values, so this is one draw: the script fixes its seed, or nothing in it is random."
    ),
    "common_step": Wording(
        "The sides are compared at step {step:g}, the last that both reached. "
        "The baseline ended at step {baseline:g}, and the candidate at step {candidate:g}."
    ),
    "only_candidate": Wording("Only the candidate {what}, in {count} of {rounds} rounds. That counts as worse."),
    "only_candidate_times_out": Wording(
        "Only the candidate timed out, in {count} of {rounds} rounds: "
        "its trials took over {limit:.3g} s, and the baseline's took {baseline:.3g} s."
    ),
    "some_seeds": Wording("{count} of {rounds} seeds are much worse. The effect is the mean over all seeds."),
    "few_seeds": Wording("{rounds} rounds can miss a fault that only one seed in five shows."),
}
"""A reason whose data has a `problem`, one of PROBLEMS, may use its `what` and its `problem_remedy`."""


def _fields(reason: Reason, subjects: dict[str, str]) -> dict[str, Any]:
    fields: dict[str, Any] = reason.data | reason.remedy_data
    if "problem" in fields:
        problem = PROBLEMS[fields["problem"]]
        fields["problem_remedy"] = (problem.remedy or "").format_map(fields)
        fields["what"] = problem.text.format_map(fields).rstrip(".")
    return fields | {"subject": subjects.get(fields.get("side", ""))}


def _text(reason: Reason, fields: dict[str, Any]) -> str:
    template = REASONS[reason.code].text
    if fields.get("rounds") == 1:
        template = template.replace("all {rounds} rounds", "its one round")
        template = template.replace("showed in none of {rounds} trials", "did not show in one trial")
    return template.format_map(fields)


def sentence(reason: Reason, candidate: str = SUBJECTS["candidate"]) -> str:
    """`candidate` is what to call that side."""
    return _text(reason, _fields(reason, SUBJECTS | {"candidate": candidate}))


def remedy(reason: Reason) -> str | None:
    template = REASONS[reason.code].remedy
    return template and template.format_map(_fields(reason, SUBJECTS))


def stated(reason: Reason | None) -> dict[str, Any]:
    """The fields of a `Comparison` that say why it has its verdict."""
    return {"because": reason, "reason": reason and sentence(reason), "remedy": reason and remedy(reason)}


def stated_of_report(reason: Reason, package: str, good: str | None, bad: str) -> dict[str, Any]:
    """As `stated`, with each side called by its release."""
    sides = {"baseline": good, "candidate": bad, "both": f"{good} and {bad}"}
    fields = _fields(reason, {side: f"With {package} {one}, the script" for side, one in sides.items()})
    text, advice = _text(reason, fields), _IN_VERIFY.get(fields.get("problem", ""))
    return {"reason": text, "remedy": advice or remedy(reason)}


def noted(remarks: list[Reason]) -> dict[str, Any]:
    return {"remarks": remarks, "notes": [sentence(remark) for remark in remarks]}


def withdrawn(found: Found, because: Reason) -> Found:
    """The same figures, as `inconclusive`."""
    return found.model_copy(update={"verdict": "inconclusive", "reading": None} | stated(because))


def with_remarks(found: Comparison, *remarks: Reason) -> Comparison:
    return found.model_copy(update=noted([*found.remarks, *remarks]))
