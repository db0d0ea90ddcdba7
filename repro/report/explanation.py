"""An explanation as text for a terminal, as a comment to paste, as JSON, and as a page."""

import base64
import hashlib
from collections.abc import Mapping

from repro.model.explanation import Explanation, Parting, Place, SourceLine
from repro.model.reasons import Reason
from repro.report import compiler, markdown, words
from repro.report.html import render
from repro.report.opening import NextStep, Opening

SENTENCES = {
    # The evidence for a place.
    "inputs_agree": "In call {call} from this line, the inputs agree on both sides and the results differ.",
    "cured": "When this call is given the baseline's result, the candidate no longer shows the symptom.",
    "cured_together": "The symptom ends only when all of these calls are given the baseline's results.",
    "only_origin": "No other call differs by more than rounding. Its results could not be exchanged to test this.",
    "rounding": "The results differ only by rounding, which the program then amplifies.",
    "closed_object": "It is given an object whose contents were not compared, so the cause may be earlier: {calls}.",
    "raised_here": "The candidate fails here.",
    "crashed_here": "The candidate crashed during this call. An earlier call may have damaged its memory.",
    "hung_here": "The candidate was here when its time ran out.",
    "starts_backward": "This call started the backward pass.",
    "warned_here": "The candidate warns here.",
    "compiles": "Call {call} compiles on the candidate, and not on the baseline.",
    "compiles_again": "The candidate compiles it again in call {call}, and the baseline does not.",
    "more_calls": "The baseline makes this call {baseline} times, and the candidate {candidate} times.",
    "only_first_calls": "It is never called twice with the same shapes. A repeated call may be faster.",
    "slow_first_call": "The first call with each shape is slow. Later calls add little.",
    "slow_steady_state": "It stays slow after the first call.",
    "repeated": "Made a second time, the same calls take {baseline} on the baseline and {candidate} on the candidate.",
    "timed_alone": "The share comes from further trials, in which the other lines were not recorded.",
    "timed_again": "The share comes from further trials.",
    "needs_memory": "One call needs more memory while it runs.",
    "keeps_memory": "More memory is still allocated when it returns, summed over its {calls} calls.",
    "results_stay": "Its results hold more memory at one time.",
    "never_freed": "The results of its {calls} calls pile up, and are not freed.",
    "calls_change": "This call leads into the changed file.",
    "leaves_band": "The {what} differ by {distance}. Rounding accounts for {band}.",
    "inside_library": "The call is made at {file}:{line}.",
    "same_draws": "The sides also draw other random numbers. For this comparison they were given the same.",
    "other_random_state": "The {what} differ, and so does the random state of {generators}.",
    "only_random_state": "Given the same random numbers, the sides agree up to rounding, as far as update {steps}.",
    # Why there is no place.
    "no_training": "The program calls no module or optimizer of torch, so its training cannot be followed.",
    "within_band": "As far as update {steps}, the sides differ by no more than rounding. No later event stands out.",
    "not_reproduced": "No claim of this run is reproduced, so there is nothing to explain.",
    "one_side": "Only a failure can be placed without a good version to compare with.",
    "not_run": "It was not run. {reason} {remedy}",
    "no_symptom": "No symptom showed in {trials} trials of each side. `repro compare` can find a smaller effect.",
    "baseline_fails": "The baseline fails too, so the sides cannot be compared: {failure}",
    "gone_when_recorded": "The program behaves differently under the recorder, so its calls show nothing.",
    "timeout_when_recorded": "The program ran out of time under the recorder. Give a longer --timeout, or fewer steps.",
    "still_busy": "The candidate was still making calls when its time ran out. It is slow, or in an endless loop.",
    "outside_program": "The failure happens in none of the program's own lines.",
    "warning_unseen": "The warning does not pass through Python, so its call is not known.",
    "no_origin": "No recorded call has the same inputs and different results.",
    "no_cure": "Some calls differ, but the baseline's results in their place do not end the symptom.",
    "parted": "The sides make different calls, and no call that both make was shown to be the cause.",
    "no_call_stands_out": "No one place accounts for it: no call into a library has a large share of the rise.",
    "spread": "No one place accounts for it. The calls that stand out have {percent}% of it together.",
    # Why there is no minimal script.
    "no_place": "There is no place to make it from.",
    "whole_training": "It takes the training run to show this.",
    "no_call": "The line makes no call into a library, and reducing the program gave no short script.",
    "not_captured": "The call did not happen again, and reducing the program gave no short script.",
    "cannot_write": "The call is given {argument}, and reducing the program gave no short script.",
    "not_alone": "The call alone does not show the symptom, and reducing the program gave no short script.",
    "not_verified": "No script of {lines} lines or fewer showed the symptom without the recorder.",
    "no_short_graph": "No part of a graph showed it, and reducing the program gave none of {lines} lines or fewer.",
    "recorder_fault": "The recorder could not read some calls: {fault}",
}
_PARTS = {"batches": "the batches", "random_state": "the random state", "computation": "a computation"}
_HAPPENS = {
    "failure": "it fails",
    "training": "the training first parts",
    "output": "the output first differs",
    "time": "it is slower",
    "memory": "it needs more memory",
    "warning": "it warns",
}
_COPY = """document.getElementById("copy").onclick = async ({target}) => {
  const script = document.getElementById("minimal");
  getSelection().selectAllChildren(script);
  try { await navigator.clipboard.writeText(script.textContent); target.textContent = "Copied"; }
  catch { target.textContent = "Selected: press Ctrl+C"; }
};"""


def sentence(reason: Reason | None) -> str:
    return SENTENCES[reason.code].format(**reason.data) if reason else ""


def where(place: Place | SourceLine) -> str:
    text = f"{place.file}:{place.line}"
    if isinstance(place, SourceLine):
        return f"{text}, {place.call}"
    call = f"the backward pass of {place.call}" if place.backward else place.call
    share = None if place.share is None else f"{place.share:.0%} of the rise"
    if place.parts:
        rank = None if place.rank is None else f"on rank {place.rank}"
        module = place.module and f"in {place.module}"
        return f"step {place.step}, {_PARTS[place.parts]}: " + ", ".join(filter(None, [text, module, call, rank]))
    return ", ".join(filter(None, [text, call, "in a worker process" if place.worker else None, share]))


def headline(explanation: Explanation) -> str:
    if explanation.compiler:
        return compiler.conclusion(explanation.compiler)
    if explanation.places:
        return f"{explanation.symptom}: {where(explanation.places[0])}"
    return f"{explanation.symptom}: no place found" if explanation.symptom else "Nothing was explained"


def opening(explanation: Explanation) -> Opening:
    before, after, said = explanation.baseline, explanation.candidate, notes(explanation)
    sides = f"With {after}" if before == after else f"With {after} in place of {before}"
    if explanation.compiler:
        answer = f"{sides}: {compiler.conclusion(explanation.compiler)}"
    elif explanation.places:
        place = explanation.places[0]
        answer = f"{sides}, {_HAPPENS[explanation.symptom or '']} at {where(place)}."
        said = [*(f"With {side}: {text}" for side, text in _results(explanation, place)), *said]
    else:
        return Opening("inconclusive", said[0] if said else headline(explanation), said[1:], word="No place")
    if all(place.parts == "random_state" for place in explanation.places) and not explanation.compiler:
        advice = "Other random numbers are no fault. Judge the sides over many seeds, as `repro compare` does."
    else:
        way_out = "" if before == after else f"To avoid it, keep to {before}. "
        advice = f"{way_out}To report it, paste `comment.md` from this page's folder into an issue."
    alone = NextStep("To see it without your program, in this page's folder", "python minimal.py")
    return Opening("reproduced", answer, [*said, advice], [alone] if explanation.script else [], word="Found")


def _results(explanation: Explanation, place: Place) -> list[tuple[str | None, str]]:
    sides = (explanation.candidate, place.candidate), (explanation.baseline, place.baseline)
    return [(side, words.clip(text, 200)) for side, text in sides if text]


def parting_sentence(parting: Parting) -> str:
    before, after = (f"goes to {where(line)}" if line else "ends" for line in (parting.baseline, parting.candidate))
    return f"The sides part after {parting.after_calls:,} calls: the baseline {before}; the candidate {after}."


def facts(place: Place) -> list[tuple[str, str]]:
    given = [("arguments", "; ".join(place.arguments)), ("baseline", place.baseline), ("candidate", place.candidate)]
    return [(name, text) for name, text in given if text]


def notes(explanation: Explanation) -> list[str]:
    found = [sentence(explanation.no_place), *map(sentence, explanation.remarks)]
    found += [parting_sentence(explanation.parting)] if explanation.parting else []
    found += [f"Also seen: {', '.join(explanation.also_seen)}. --metric chooses."] if explanation.also_seen else []
    if (explanation.places or explanation.compiler) and explanation.no_script:
        found.append(f"There is no minimal script. {sentence(explanation.no_script)}")
    return list(filter(None, found))


def explanation_document(explanation: Explanation, minimal: str | None) -> dict[str, object]:
    document = explanation.model_dump(mode="json")
    for place, stored in zip(explanation.places, document["places"], strict=True):
        stored["notes"] = [sentence(reason) for reason in place.evidence]
    reasons = {"reason": sentence(explanation.no_place or explanation.no_script) or None}
    document["stage"] = explanation.compiler and explanation.compiler.stage
    return document | {"minimal": minimal, "minimal_reason": sentence(explanation.no_script) or None} | reasons


def _ablation(explanation: Explanation) -> list[tuple[str, str]]:
    return compiler.ablation(explanation.compiler) if explanation.compiler else []


def explanation_lines(explanation: Explanation) -> list[str]:
    lines = opening(explanation).lines()[1:2] if explanation.places else [headline(explanation)]
    lines += [f"  {run}: {result}" for run, result in _ablation(explanation)]
    for place in explanation.places:
        lines += [f"{explanation.symptom}: {where(place)}", *(f"  {name}: {text}" for name, text in facts(place))]
        lines += [f"  {sentence(reason)}" for reason in place.evidence]
    lines += [*notes(explanation), *(f"  A lead, not a finding: {where(place)}" for place in explanation.leads)]
    if script := explanation.script:
        lines += ["", *(f"    {line}".rstrip() for line in script.source.splitlines())]
        for label, printed in ((explanation.baseline, script.baseline), (explanation.candidate, script.candidate)):
            lines += ["", f"With {label}:", *(f"    {line}" for line in printed.splitlines())]
    return lines


def render_comment(explanation: Explanation) -> str:
    blocks = ["### Where it happens", *([markdown.text(headline(explanation))] if explanation.compiler else [])]
    for place in explanation.places:
        details = [*(f"{name}: {text}" for name, text in facts(place)), *map(sentence, place.evidence)]
        blocks += [f"At {markdown.text(where(place))}", "\n".join(f"- {markdown.text(line)}" for line in details)]
    blocks += [f"Note: {markdown.text(note)}" for note in notes(explanation)]
    if script := explanation.script:
        blocks += ["### Minimal script", markdown.block(script.source.rstrip(), "python")]
        for label, printed in ((explanation.baseline, script.baseline), (explanation.candidate, script.candidate)):
            blocks += [f"With {markdown.text(label or '')}:", markdown.block(printed)]
    blocks += compiler.comment_blocks(explanation.compiler) if explanation.compiler else []
    return "\n\n".join(blocks) + "\n"


def marked_lines(explanation: Explanation) -> list[Place | SourceLine]:
    """The places, or else the lines at which the sides part."""
    parting = explanation.parting
    return [*explanation.places] or [
        line for line in ((parting.baseline, parting.candidate) if parting else ()) if line
    ]


def render_explanation(explanation: Explanation, sources: Mapping[str, str]) -> str:
    return render(
        "explanation.html",
        explanation=explanation,
        headline=headline(explanation),
        opening=opening(explanation),
        ablation=_ablation(explanation),
        sources={name: text.split("\n") for name, text in sources.items()},
        marked={(place.file, place.line) for place in marked_lines(explanation)},
        where=where,
        facts=facts,
        sentence=sentence,
        copy=_COPY,
        copy_hash=base64.b64encode(hashlib.sha256(_COPY.encode()).digest()).decode(),
    )
