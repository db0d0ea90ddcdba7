"""Versions, cards and commits that a report's sentences mention."""

import re
from collections.abc import Iterable, Iterator

from repro.intake.bug_reports.vocabulary import (
    CARD,
    COMMIT,
    PACKAGE,
    REPOSITORIES,
    SYSTEM,
    VERSION,
    Fact,
    Rank,
    is_plausible,
    package_name,
)
from repro.model.intake import Commit

_SENTENCE = re.compile(r"(?<=[.!?])\s+(?=[A-Z(])|[。]")
_MENTION = re.compile(
    r"(?<![\w/.\\-])([A-Za-z][A-Za-z_-]{1,30}?)(?:'s)?(?: nightly)?(?: version)?(?: is| to|:)?"
    r"(?: ?==? ?| \(?| ?-|(?<=[nha]))[vV]?"
    rf"({VERSION})(?![\w\\%]|/[A-Za-z_-]{{2,20}}[/.]|\.[x\d*]|\+| or (?:later|newer|higher|above))",
    re.ASCII,
)
_NOT_INSTALLED = re.compile(
    r"\b(?:requires?|required|needs?|at least|since|until|before|after|prior to|supports?|deprecated|removed"
    r"|fixed|added|introduced|(?:newer|older|higher|lower|later) than"
    r"|try|should|recommends?|recommended|minimum|if you)\b(?: [\w'-]+){0,2} ?$",
    re.I,
)
_WHOSE_CUDA = (
    ("cuda_driver", r"nvidia-smi|driver(?: \w+){0,2} (?:supports?|shows?|says|reports?)"),
    ("cuda_runtime", r"nvcc|compiler|toolkit|runtime|system"),
    ("cuda", r"torch\S*(?: \S+){0,3} (?:built|compiled) (?:with|for|against)"),
)
_KEYS = {"torch": "torch", "python": "python", "cuda": "cuda_stated", "driver": "driver", "cudatoolkit": "cuda_runtime"}
_SYSTEM = re.compile(rf"(?<![\w/.-])(?!windows)(?i:(?:linux )?{SYSTEM}(?: ?\d[\d.]{{0,8}}(?<!\.))?(?: LTS)?)(?![\w/-])")
_ADDRESS = re.compile(
    rf"(?:(?P<name>[\w.-]{{1,60}}) @ )?(?:git\+)?(?P<git>https://[\w.-]{{1,60}}/[\w.-]{{1,60}}/(?P<repo>[\w.-]{{1,80}}?))"
    rf"(?:\.git)?(?:@|/commit/)(?P<commit>{COMMIT})(?:#egg=(?P<egg>[\w.-]{{1,60}}))?"
)
_NAMED = "|".join(["pytorch", *REPOSITORIES])
_COMMIT = re.compile(
    rf"(?:\b(?P<named>{_NAMED})(?: ?@ ?| \(| at |:? )"
    r"|\b(?:commits?|revision|rev|sha|hash|checkout)(?: id| hash)?[ :=]{1,3})"
    rf"(?P<commit>{COMMIT})(?: (?:and|to) (?P<second>{COMMIT}))?(?: (?:of|in) (?P<of>{_NAMED})\b)?",
    re.I,
)
_SUBJECT = re.compile(rf"(?<![\w/.-])({_NAMED})\b(?![\w.-])(?! v?\d+\.\d)(?:'s)?:?(?: \(?[A-Za-z]+){{0,5}} \(?$", re.I)


def sentences(lines: Iterable[str], packages: set[str]) -> Iterator[list[Fact]]:
    """The facts of each sentence that has any."""
    for line in lines:
        for sentence in _SENTENCE.split(line):
            systems = [Fact("os", system, rank=Rank.PROSE) for system in _SYSTEM.findall(sentence)]
            if facts := [*_versions(sentence, packages), *systems]:
                yield facts


def _versions(sentence: str, packages: set[str]) -> Iterator[Fact]:
    for mention in _MENTION.finditer(sentence):
        name, before = package_name(mention[1]), sentence[max(0, mention.start() - 60) : mention.start()]
        key = _KEYS.get(name, PACKAGE + name if name in packages else None)
        if key == "cuda_stated":
            clause = re.split(r"[,;] |\bbut\b", before)[-1]
            after = sentence[mention.end() : mention.end() + 9].lower()
            key = next((key for key, cue in _WHOSE_CUDA if re.search(cue, clause, re.I)), key)
            key = {" toolkit": "cuda_runtime", " runtime": "cuda_runtime", " driver": "cuda_driver"}.get(
                after.rstrip(" .,"), key
            )
        if key and is_plausible(key, mention[2]) and not _NOT_INSTALLED.search(before):
            yield Fact(key, mention[2], rank=Rank.PROSE)


def cards(lines: Iterable[str]) -> list[str]:
    """Each model once, in its fullest spelling."""
    found: dict[str, str] = {}
    for line in lines:
        for card in CARD.findall(line):
            found[model_of(card)] = max(found.get(model_of(card), ""), card, key=len)
    return list(found.values())


def model_of(card: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|amd|radeon|[rg]tx|-(?:sxm|pcie).*|\W", "", card.lower())


def commits(words: str) -> list[Commit]:
    """A commit belongs to a package only where its address or its own clause names one."""
    found: dict[str, Commit] = {}
    for address in _ADDRESS.finditer(words):
        known = next((name for name, git in REPOSITORIES.items() if git.lower() == address["git"].lower()), None)
        package = known or package_name(address["name"] or address["egg"] or address["repo"])
        # A link to a commit is something to look at. Only a requirement says what is installed.
        linked = "/commit/" in address[0] and not _SUBJECT.search(words[max(0, address.start() - 80) : address.start()])
        commit = address["commit"].lower()
        found.setdefault(commit, Commit(commit=commit, package=None if linked else package, git=address["git"]))
    for mention in _COMMIT.finditer(words):
        before = words[max(0, mention.start() - 80) : mention.start()]
        subject = None if _NOT_INSTALLED.search(re.sub(r" (?:in|by) $", " ", before)) else _SUBJECT.search(before)
        named = mention["named"] or mention["of"] or (subject and subject[1])
        name = package_name(named) if named else None
        for commit in map(str.lower, filter(None, (mention["commit"], mention["second"]))):
            if commit not in found or (name and not found[commit].package):
                found[commit] = Commit(commit=commit, package=name, git=REPOSITORIES.get(name or ""))
    return list(found.values())
