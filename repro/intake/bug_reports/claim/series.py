"""Which of a report's numbers can be versions of a package, where the package is not named beside them."""

from collections.abc import Sequence

from repro.intake.bug_reports.claim.mentions import Mention, numbers
from repro.intake.bug_reports.vocabulary import is_plausible

NEAR = 16
"""A report seldom spans more series than this."""
_LAST_MINOR = {
    "torch": {0: 4, 1: 14, 2: 30},
    "numpy": {1: 26, 2: 12},
    "scipy": {0: 19, 1: 30},
    "pandas": {0: 25, 1: 5, 2: 3, 3: 5},
    "scikit-learn": {0: 24, 1: 20},
    "transformers": {2: 11, 3: 5, 4: 57, 5: 50},
    "torchvision": {0: 50},
    "tokenizers": {0: 40},
    "pillow": dict.fromkeys(range(2, 16), 5),
}
"""For each major version. That of the newest leaves room for releases to come."""


def own_mentions(mentions: Sequence[Mention], package: str) -> list[Mention]:
    """With those that name no package, where they are near enough to its versions to be among them."""
    named = [mention for mention in mentions if mention.package == package and is_plausible(package, mention.version)]
    anchors = list({numbers(mention.version)[:2] for mention in named if "." in mention.version})
    is_named = set(named)
    own = [one for one in mentions if one in is_named or (one.package is None and _fits(package, one, anchors))]
    # "v2" may be the name of an API, unless there is a 2.x too.
    majors = {numbers(mention.version)[0] for mention in own if "." in mention.version}
    return [mention for mention in own if numbers(mention.version)[0] in majors]


def _fits(package: str, mention: Mention, anchors: Sequence[tuple[int, ...]]) -> bool:
    major, minor = (*numbers(mention.version), 0)[:2]
    same_major = [anchor[1] for anchor in anchors if anchor[0] == major]
    # "0.5" and "1.0" are more often values.
    if mention.version.count(".") == 1 and (major == 0 or minor == 0) and not mention.points and not mention.listed:
        return mention.version != "1.0" and any(abs(minor - other) <= 3 for other in same_major)
    if "." not in mention.version or any(abs(minor - other) <= 3 for other in same_major):
        return True
    if package not in _LAST_MINOR:
        return not anchors or any(abs(major - anchor[0]) <= 1 for anchor in anchors)
    place = _place(package, (major, minor))
    if place is None or (major == 0 and mention.version.count(".") == 1 and minor < 10 and not same_major):
        return False
    places = [found for anchor in anchors if (found := _place(package, anchor)) is not None]
    reach = NEAR * (3 if package == "transformers" else 1)
    return not places or any(abs(place - other) <= reach for other in places)


def _place(package: str, version: tuple[int, ...]) -> int | None:
    """How many series came before this one. None if there is no such series."""
    last = _LAST_MINOR[package]
    if version[1] > last.get(version[0], -1):
        return None
    return sum(minors + 1 for major, minors in last.items() if major < version[0]) + version[1]
