"""The sentence of each reason code that only `verify` gives, and its remedy if it has one."""

_ON_A_GPU = "Run it on a machine that has a GPU."
_WHOLE_SCRIPT = "Ask the reporter for a whole script, and give it with --script."
_OWN_SCRIPT = "Give --script with a script that does without it, or that has it in the same folder."
_FIND_GOOD = "Name one with --good, or search for one with --bisect."

SENTENCES: dict[str, tuple[str, ...]] = {
    "needs_gpu": ("The script needs an NVIDIA GPU{where}.", _ON_A_GPU),
    "needs_device": ("The script needs the device `{name}`{where}, and repro runs only CPUs and NVIDIA GPUs.",),
    "needs_file": ("The script reads the file `{name}`{where}, which the report does not bring.", _OWN_SCRIPT),
    "needs_module": ("The script imports `{name}`{where}, which the report does not bring.", _OWN_SCRIPT),
    "needs_download": ("The script downloads `{name}`{where}, and a trial has no network.", _OWN_SCRIPT),
    "needs_model": ("The script needs the model `{name}`{where}.", "Fetch it with `--hf {name}`."),
    "needs_name": ("The script uses `{name}`{where}, which the report does not define.", _WHOLE_SCRIPT),
    "needs_two_versions": (
        "One block saves a file with one version, and another{where} loads it with a second. A trial has one version.",
        "Give --script with the block that loads, and with the saved file in the same folder.",
    ),
    "needs_syntax": ("The script does not compile{where}.", _WHOLE_SCRIPT),
    "fell_back_to_cpu": (
        "The script uses a GPU where there is one, as the reporter's did. On this machine's CPU it shows nothing.",
        _ON_A_GPU,
    ),
    "nothing_to_compare": ("The script runs, but the report names no good version to compare with.", _FIND_GOOD),
    "output_not_as_shown": (
        "The script prints neither what the report shows nor what it expects, and the report names no good version.",
        _FIND_GOOD,
    ),
    "slow_or_hung": (
        "{count} trials were still running after {seconds:g} s, but not at one statement: it may only be slow.",
        "Raise --timeout.",
    ),
    "too_rare": (
        "It showed in {count} of {rounds} trials, which leaves open that it happens in up to {percent:.2g}% of runs.",
        "Raise --rounds.",
    ),
    "good_has_it_too": (
        "It happens, but also with {good}, which the report calls good: there in {count} of {rounds} trials.",
        "Give an earlier --good.",
    ),
    "good_was_assumed": (
        "It is no worse than {good}, but the report does not say that {good} is good.",
        "Give --good.",
    ),
    "assumed_good_prints_it": ("So it does with {good}, which was only assumed to be good.",),
    "output_was_guessed": (
        "The script prints nothing. The results that it was made to print are the same, but may not be those meant.",
        "Give a --script that prints the value in question.",
    ),
    "leak_may_be_small": (
        "Memory did not grow by enough to measure, and a small leak would not show.",
        "Give a --script that loops longer.",
    ),
    "within_tolerances": (
        "The outputs differ, but by less than the default tolerances, and the report does not show by how much.",
        "Give --rtol and --atol; with 0 for both, any difference counts.",
    ),
    "catches_failures": (
        "The script does not fail, but it catches exceptions, so the failure may be hidden.",
        "Try --symptom output.",
    ),
    "something_else_differs": (
        "The {symptom} that the report describes does not show, but the {other} plainly differs.",
        "Try --symptom {other}.",
    ),
    "caught_failure": ("The script catches the failure and prints it, which it does not with {good}.",),
    "other_version": (
        "It does not happen with release {used}, which says little of the reporter's {reported}.",
        "To ask about a release, give --bad.",
    ),
    "other_platform": ("It does not happen on Linux on x86-64, and the reporter uses {platform}.",),
    "seen_alone": ("It showed in {count} of {rounds} trials.",),
    "never_seen": ("It showed in none of {rounds} trials.",),
    "hangs_alone": ("{count} of {rounds} trials were still at the same line of the script after {seconds:g} s.",),
    "on_good_version": ("With {good} it showed in {count} of {rounds} trials, so that release is not cleared.",),
    "good_not_compared": ("The good version, {good}, could not be compared. {why}",),
}
