"""Each version that a report mentions: whose it is, and whether it is called good or bad."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from repro.intake.bug_reports.claim.roles import HINTED, Lean, leans
from repro.intake.bug_reports.text.blocks import Block, ReportLine
from repro.intake.bug_reports.text.cues import sentiment
from repro.intake.bug_reports.text.report_text import ABOUT_THE_MACHINE, ReportText, above
from repro.intake.bug_reports.vocabulary import package_name
from repro.intake.text import plain
from repro.model.versions import VERSION, numbers

_TOKEN = re.compile(
    r"(?<![\w./\\$#^+])(?<!\d-)(?P<name>(?i:(?:py)?torch|numpy|python|cuda))?(?P<v>[vV]\.?)?"
    rf"(?P<version>{VERSION}|(?<=[vV])\d\b)(?P<series>\.[xX*])?(?![\w%×\\]|\.\d|/[A-Za-z])"
    r"(?!(?<!\.\d\.\d)(?<!\.\d\d\.\d) (?:on|in|with|under) (?i:(?:py)?torch )?v?\d+\.\d+\.\d)"
    r"(?! ?(?:[mnuµμ]?s|secs?|seconds?|min\w*|hours?|[kKMG]i?[bB]|x|times|it/s|%|±|e-\d)(?![\w]))"
)
_OWNER = re.compile(
    r"(?P<name>[A-Za-z][\w-]*?)(?:\[\w+\])?(?:'s)?(?:\.__version__|_version)?['\"]?"
    r"(?P<filler>(?:[ :=(<>~'\"@|#-]|\([^()]*\)"
    r"|\b(?:versions?|ver|release|nightly|stable|from|to|is|was|of|the|latest|v)\b)*)$",
    re.I,
)
_OTHERS = re.compile(
    r"c?python\d?|py|cuda\w*|cu|cudnn|nccl|rocm|hip|gcc|g\+\+|clang|cmake|glibc|libc|ubuntu|debian|centos|fedora|rhel|linux"
    r"|windows|macos|osx|os|ios|android|xcode|sonoma|ventura|sequoia|monterey|driver|kernel|mkl|onednn|openblas|conda|pip"
    r"|opset|jetpack|platform|section|step|llama|qwen|lr|loss|value|accuracy|about|around|by|returns?|gives?|prints?|be"
    r"|equals?|outputs?|got|takes?|took|p|eps|alpha|beta|std|mean|factor|capability|ipython|jupyter|wsl\d?",
    re.I,
)
_LEADS_TO_VERSION = re.compile(
    r"(?:\b(?:in|on|with|from|to|since|under|using|versions?|releases?|and|or|vs\.?|than|until|before|after|but"
    r"|for|as of|while|whereas|not|only|both|current|at|unlike|through|latest|stable|nightly|installed|running|tried)"
    r"|^|[(,/<>=→|:&-])\W{0,3}$",
    re.I,
)
SENTENCE = re.compile(r"(?<=[.!?])(?<!\bvs\.)\s+(?=[A-Za-z(]|\d+\.\d)|。")
_HYPOTHETICAL = re.compile(
    r"\b(?:requires?|deprecated|will|minimum|at least|milestone|docs?|documentation|e\.g|release notes|changelog"
    r"|(?:not|n't) (?:yet )?(?:tr(?:y|ied)|test(?:ed)?|check(?:ed)?))\b\W?(?: \S+){0,3} ?$",
    re.I,
)
_SCIPY_ROW = re.compile(rf"\W*(?P<scipy>{VERSION})\W+(?P<numpy>{VERSION})\W+sys\.version_info")
"""What SciPy's issue template has the reporter print."""
_PYTHON_ROW = re.compile(r"\b[23]\.\d+\.\d+\S* (?:\((?:main|default|tags|v\d)|\| ?(?:packaged|Anaconda|Continuum)).*")
_ARGUMENTS = re.compile(r"(?<=[a-z_])(?<!torch)(?<!version)\((?![^()]*\d\.\d+\.\d)[^()\d]*\d[^()]*\)")
_LISTING_WORDS = re.compile(
    r"\[(?:pip3?|conda)\].*|\([^()]*\)|\b(?:versions?|info|installed|pypi\w*)\b"
    r"|(?<![^\W_])[^\s\d/_]{0,60}+[\d/_]\S*|[\W_]",
    re.I,
)


@dataclass(frozen=True)
class Mention:
    version: str
    line: ReportLine
    package: str | None = None
    lean: Lean = field(default_factory=Lean)
    listed: bool = False
    """It stands in a list of what is installed, and not in a sentence."""

    @property
    def points(self) -> float:
        return self.lean.points


def find_mentions(text: ReportText, packages: Collection[str]) -> list[Mention]:
    """`packages` are the names that count as a package wherever a version follows them."""
    found = _in_lines([*text.prose, *text.comments], packages)
    for snippet in text.snippets:
        lines = [ReportLine(number, plain(line.lstrip("+-"))) for number, line in snippet.output if line.strip()]
        said = [mention for mention in _in_lines(lines, packages) if not _is_noise(mention, lines, text)]
        said += _in_lines((ReportLine(at, str(pin)) for at, pin in snippet.shell.pins if pin.exact), packages)
        found += [_under(snippet.block, mention) for mention in said]
    found.sort(key=lambda mention: mention.line.number)
    together = Counter((mention.line, mention.package) for mention in found)
    listings, prose = {mention.line for mention in found if mention.listed}, set(text.prose)
    leads = [line for line in text.prose if line not in listings]
    return [_placed(one, text, together[one.line, one.package], leads if one.line in prose else []) for one in found]


def _placed(mention: Mention, text: ReportText, together: int, leads: list[ReportLine]) -> Mention:
    """What its own sentence leaves open, the place of a mention may settle."""
    if mention.points:
        return mention
    if text.is_about_machine(mention.line):
        # Versions that are named together there all have the problem.
        return replace(mention, listed=True, lean=Lean(HINTED if together > 1 else 0))
    if mention.line == text.title:
        return replace(mention, lean=replace(mention.lean, points=HINTED if together == 1 else 0))
    lead = above(leads, mention.line.number)
    is_lead = lead.text.endswith(":") or lead == above(text.headings, mention.line.number)
    return _led_by(lead.text, mention) if mention.listed and is_lead and lead != text.title else mention


def _is_noise(mention: Mention, output: list[ReportLine], report: ReportText) -> bool:
    """A path in a traceback, a message such as "In PyTorch 2.6, we changed the default", or a number in output."""
    if re.search(r"^File |(?:Error|Warning|Exception): |^\(\d\) |site-packages", mention.line.text):
        return True
    if mention.package:
        return False
    if report.is_about_machine(mention.line):
        return mention.line not in output[:3]
    return mention.version.count(".") < 2 or mention.line.text.startswith('"')  # A key of some JSON file.


def _under(block: Block, mention: Mention) -> Mention:
    return (
        mention
        if ABOUT_THE_MACHINE.search(block.section) and block.lead == block.section
        else _led_by(plain(block.lead), mention)
    )


def _led_by(lead: str, mention: Mention) -> Mention:
    """A version below "This works:" is a good one."""
    if mention.points or len(lead) > 80:
        return mention
    # "To reproduce" stands above the set-up of both sides.
    role = sentiment(re.sub(r"(?i)\b(?:to reproduce|reproduc(?:e the|ing|tion)|the (?:bug|issue))\b", "", lead))
    return replace(mention, lean=Lean({"bad": HINTED, "good": -HINTED, None: 0}[role]))


def _in_lines(lines: Iterable[ReportLine], packages: Collection[str]) -> list[Mention]:
    found: list[Mention] = []
    for line in lines:
        text = _PYTHON_ROW.sub("", re.sub(r"https?://\S+|\(e\.g\.[^()]*\)", "", line.text))
        text = _ARGUMENTS.sub("()", re.sub(r"\bPT(?= ?v?\d)", "torch", text))
        if row := _SCIPY_ROW.match(text):
            found += [Mention(version, line, name, listed=True) for name, version in row.groupdict().items()]
            continue
        for sentence in SENTENCE.split(text):
            found += _in_sentence(sentence, line, packages)
    return found


def _in_sentence(sentence: str, line: ReportLine, packages: Collection[str]) -> list[Mention]:
    tokens = list(islice(_owned_tokens(sentence, packages), 20))
    if tokens and tokens[0][0]["version"].count(".") > 1 and re.match(r" ?[|:]", sentence[tokens[0][0].end() :]):
        # In the row of 2.1.0, a cell with 1.3 is a figure.
        tokens = [one for one in tokens if one[0]["version"].count(".") > 1 or not _is_cell(one[0])]
    found = []
    # In "it works in 2.0 and fails in torch 2.1", the name comes late.
    named = {package for _, package in tokens if package}
    for package in dict.fromkeys(owner if len(named) > 1 else None for _, owner in tokens):
        own = [(token, owner) for token, owner in tokens if len(named) < 2 or owner == package]
        order = [numbers(token["version"]) for token, _ in own]
        for (token, owner), lean in zip(own, leans(sentence, [token.span() for token, _ in own], order), strict=True):
            listed = _is_listing(sentence, token, owner)
            found.append(Mention(token["version"], line, owner, lean if len(own) > 1 or not listed else Lean(), listed))
    return found


def _is_cell(token: re.Match[str]) -> bool:
    return token.string[: token.start()].rstrip().endswith(("|", ":"))


def _is_listing(sentence: str, token: re.Match[str], package: str | None) -> bool:
    name = re.escape(package or ".").replace("-", ".").replace("scikit\\.learn", "(?:scikit.|sk)learn")
    rest = _LISTING_WORDS.sub("", re.sub(rf"(?i)\b(?:py)?{name}\b", "", sentence))
    is_label = sentence[token.end() :].lstrip().startswith((":", "|")) or sentiment(sentence)
    is_bound = "<" in sentence[: token.start()]
    return not rest and not is_label and not is_bound and (package is not None or len(sentence) < 30)


def versions_in(sentence: str) -> Iterator[tuple[re.Match[str], str, re.Match[str] | None, str]]:
    """Each number that may be a version: with the name before it, the match of that name, and the text before it."""
    for token in _TOKEN.finditer(sentence):
        before = sentence[max(0, token.start() - 80) : token.start()]
        named = _named(before)
        yield token, token["name"] or (named and named["name"]) or "", named, before


def _owned_tokens(sentence: str, packages: Collection[str]) -> Iterator[tuple[re.Match[str], str | None]]:
    """A version with no name before it belongs to the name before that."""
    owner: str | None = None
    foreign_until = -1
    for token, name, named, before in versions_in(sentence):
        follows_foreign = foreign_until >= 0 and re.fullmatch(
            r"\W*(?:and|or|to)?\W*", sentence[foreign_until : token.start()]
        )
        if (known := package_name(name)) in packages:
            owner = known
        elif follows_foreign or _is_foreign(name, named, before) or _lists_another(sentence, token, name):
            foreign_until = token.end()
            continue
        elif not (token["v"] or token["series"] or token["version"].count(".") > 1 or _is_introduced(before, token)):
            continue
        foreign_until = -1
        hypothetical = _HYPOTHETICAL.search(before)
        if not hypothetical or (hypothetical[0].lower().startswith("at least") and sentiment(before) == "good"):
            yield token, owner


def _is_foreign(name: str, named: re.Match[str] | None, before: str) -> bool:
    """Whether the word before a number names something else than the packages, such as "CUDA" or "OpenBLAS"."""
    if _OTHERS.fullmatch(name):
        return True
    if sentiment(name):
        return False
    if re.search(r"\w\w ?==? ?$|\w-$", re.sub(r"(?i)version ?=", "", before)):
        return True
    return bool(named and ":" in named["filler"] and not sentiment(before) and not _LEADS_TO_VERSION.search(name))


def _lists_another(sentence: str, token: re.Match[str], name: str) -> bool:
    """As a row of `pip list` or `conda list` does."""
    is_name = name and not _LEADS_TO_VERSION.search(name) and not name.istitle()
    return bool(is_name) and _is_listing(sentence, token, package_name(name))


def _named(before: str) -> re.Match[str] | None:
    """The last word that is not such as "version" or "from"."""
    starts = (word.start() for word in re.finditer(r"(?<![\w-])[A-Za-z]", before))
    return next(filter(None, (_OWNER.match(before, start) for start in starts)), None)


def _is_introduced(before: str, token: re.Match[str]) -> bool:
    leads_on = re.match(
        r" (?:is|was|has|does|did|[a-z]{3,}(?:s|ed)|gave|ran|took|and|or)\b", token.string[token.end() :]
    )
    return bool(
        (_LEADS_TO_VERSION.search(before) or leads_on) and re.fullmatch(r"\d{1,2}\.(?:\d|[1-9]\d)", token["version"])
    )
