"""Knowing a credential by its name or its shape."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

_VARIABLE = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|APIKEY)(_|$)|(^|_)(KEY|PASS|PAT|AUTH|CREDENTIALS?|COOKIE|WEBHOOK|DSN)(_|$)"
)
_POINTER = re.compile(r"_(FILE|PATH|DIR|SOCK|EXPIRATION|NAME|TYPE|MODE|METHOD|LENGTH|LEN|SIZE|COUNT|LIMIT|TTL)$")
_OF_A_TOKENIZER = re.compile(
    r"(^|_)(EOS|BOS|EOT|PAD|UNK|SEP|CLS|MASK|STOP|START|END|IMAGE|SPECIAL|FIRST|PER|MAX|NUM)_TOKEN"
)
# These also name settings, as in SORT_KEY=length or FUSION_PASS=conv_bn.
_SURELY_SECRET = re.compile(r"SECRET|PASSW|PASSPHRASE|_TOKEN|(API|ACCESS|PRIVATE|LICENSE)_?KEY|(DB|SQL|SMTP|USER)_PASS")
_PLAIN_WORDS = re.compile(r"[a-z]{1,14}(?:[_./][a-z]{1,14}){0,2}\d{0,2}|[A-Z][a-z]{1,14}|[A-Z]{1,10}|\d{1,12}")
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_HARMLESS = re.compile(
    r"(^|_)(LANG|LANGUAGE|LC|TERM|COLORTERM|SHELL|TZ|MODEL|DATASET|DEVICES?|DTYPE|BACKEND|ARCH|VERSION|SHA|SHA256|COMMIT"
    r"|REVISION|BRANCH|CONF|FLAGS)(_|$)|^(CONDA_DEFAULT_ENV|PYTHONIOENCODING|DEBIAN_FRONTEND)$"
)
_EVERYDAY = re.compile(r"[A-Za-z]{1,20}|[\d\W_]+|/(?:usr|bin|sbin|lib|lib64|etc|dev|opt)(?:/.*)?")
_RANDOM_WORD = re.compile(r"(?=.*\d\D+\d\D+\d)(?=.*[A-Za-z])[A-Za-z0-9+=]{24,}")
# Narrower than for variables: `pad_token` and `key` are everyday settings of a model.
_SETTING = r"(?:password|passwd|secret|(?:api|access|secret)[_-]?key|(?:hf|hub|auth|access|api|session)[_-]token)"

USER_IN_ADDRESS = re.compile(
    r"(?:(?<=http://)|(?<=https://)|(?<=://)(?=[^\s/@:]*:))"
    r"(?![{$<]|%s|[^\s/@:]*:(?:[{$<]|%s))(?P<secret>[^\s/\"'?#]{1,2000})@(?=[\w\[])"
)
_RANDOM = r"(?=[\w+/=.~-]*\d)(?=[\w+/=.~-]*[A-Za-z])[\w+/=.~-]"
SHAPES = [
    re.compile(shape, re.ASCII)
    for shape in (
        r"(?P<secret>-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s:,]|\\n|-(?!-)){40,}"
        r"(?:-----END [A-Z ]*-----)?)",
        r"\b(?P<secret>(?:AKIA|ASIA)[A-Z0-9]{16}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
        r"|hf_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}|xox[abprs]-[\w-]{20,}|(?<!-)sk-(?=[\w-]*\d)[\w-]{32,}|AIza[\w-]{35}"
        r"|(?<!-)eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})",
        r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})",
        r"/t/(?P<secret>[a-z]{2}-[0-9a-f-]{30,})/",
        r"(?i)[?&](?:x-amz-(?:signature|credential|security-token)|signature|sig|\w*token|api_?key)="
        r"(?P<secret>(?!%s)[\w%+/=.~-]{6,})",
        rf"\b(?:Bearer|Basic) (?P<secret>{_RANDOM}{{16,}})",
        rf"(?i)--(?:token|{_SETTING})[ =](?P<secret>{_RANDOM}{{8,}})",
        rf"(?i){_SETTING}[\"']?\]? ?[=:] ?[\"'](?P<secret>{_RANDOM}{{8,}})[\"']",
    )
]

_ASSIGNMENT = re.compile(
    r"(?<![\w.-])(?=[\w.-]{0,60}?(?i:pass|pwd|secret|token|key|auth|credential))(?P<name>[\w.-]{3,80}+)"
    # A notebook escapes its quotation marks. The last forms are a list of names and values, XML, and a default.
    r"(?:\\?[\"']\]?)?(?:: ?str)?(?P<by>[ \t]*[=:][ \t]*(?:[|>]-?\r?\n[ \t]+)?|\r?\n[ \t]+value: |>|, ?(?=\\?[\"']))"
    r"(?=(?P<quote>\\?[\"'])?(?P<secret>(?(quote)[^\r\n\"'\\]{4,2000}+|[^\s\"'\\<=][^\s\"'\\<]{3,2000}+)))"
)
_LOGINS = (
    re.compile(r"\b(?:machine\s+\S+|default)\s+(?:(?:login|account)\s+\S+\s+){1,2}password\s+(?P<secret>\S+)"),
    re.compile(r"\bmachine\s+\S+\.\S+\s+password\s+(?P<secret>\S+)"),
    re.compile(r"(?m)^(?:[a-z][\w.-]*|[\d.]{7,15}|\*):(?:\d{4,5}|\*):[\w*-]+:[A-Za-z][\w-]*:(?P<secret>[^\s:]+)\r?$"),
)
"""`.netrc` and `.pgpass`."""
_ENDS_LIKE_A_SECRET = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|APIKEY|(?:^|_)(?:KEY|PASS|PWD|AUTH|CREDENTIALS?))$"
)
_STANDS_IN = re.compile(
    r"^[ ),;+$%{<(\[*!~/]|\$[{(]|\{\w*\}|\(hidden:|^[A-Z]+(?:_[A-Z]+)+,?$|\.\.\.|…|\*\*\*|`|[:?] *$"
    r"|(?i:^(?:your|my|some|test|fake|dummy|example|change|replace|insert|required|optional)[a-z_ -]*$|xxx"
    r"|^[a-z_-]*(?:password|secret|token|key|value)$)"
)
_CODE = re.compile(r"[A-Za-z_.]+\d{0,3}[,;:)\]}]*|[\w.]+[(\[].*|[a-z_]\w*(?:\.[a-z_]\w*)+[,;:)\]}]*")
_RANDOM_PART = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z0-9]{12})\d*+[A-Za-z]++\d++[A-Za-z]++\d")
_SETTINGS_FILE = re.compile(r"(?i)\.(?:ya?ml|ini|cfg|conf|env|properties|sh)$|(?:^|/)(?:\.env[^/]*|\.?[^./]+)$")
_FILE_OF_CREDENTIALS = re.compile(
    r"(?i)(?:^|/)(?:\.(?:aws|ssh|kube|gnupg|azure|docker|kaggle|netrc|pgpass|npmrc|pypirc|git-credentials|envrc|s3cfg)"
    r"|\.?secrets?|\.env(?!\.(?:example|sample|template))(?:\.[^/]*)?|[^/]+\.(?:env|pem|key|p12|pfx|jks|keystore)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|kaggle\.json|(?:[^/]*[._-])?(?:credentials?|secrets?|api[_-]?keys?|token)"
    r"(?:\.(?:json|ya?ml|toml|ini|cfg|txt|csv))?)(?:/|$)"
)
_LARGEST_SETTINGS = 2**16


def names_a_secret(name: str) -> bool:
    """Whether a variable (in capitals) or a setting of this name holds a credential."""
    if name.isupper():
        return bool(_VARIABLE.search(name)) and not _POINTER.search(name) and not _OF_A_TOKENIZER.search(name)
    return bool(re.search(rf"(?i)(^token|{_SETTING})$", name))


def could_be_secret(value: str) -> bool:
    """Switches and small numbers, as in USE_AUTH=false, are none."""
    everyday = r"(?i)true|false|none|null|auto|[\d.]{1,7}|[-+]?\d*\.\d+(?:e[-+]?\d+)?|<[^<>]*>|\[[A-Z]+\]"
    return len(value) >= 4 and not re.fullmatch(everyday, value)


def is_secret(name: str, value: str) -> bool:
    if not names_a_secret(name) or not could_be_secret(value):
        return False
    return bool(_SURELY_SECRET.search(name.upper())) or not _PLAIN_WORDS.fullmatch(value)


def could_be_private(name: str, value: str) -> bool:
    """Whether a variable's value may tell of its owner. A number, a plain word or a model's name does not."""
    return len(value) >= 10 and not (_HARMLESS.search(name) or _EVERYDAY.fullmatch(value) or NUMBER.fullmatch(value))


def secrets_among(variables: Mapping[str, str], public: str) -> Iterator[tuple[str, str]]:
    """Those known by name or by shape, and any long random word that is not `public`, as a planned commit is."""
    yield from secrets_in(dict(variables))
    for name, value in variables.items():
        if could_be_private(name, value) and _RANDOM_WORD.fullmatch(value) and value not in public:
            yield name, value


def secrets_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """(name, credential) for each one in a JSON value, so that it is also known where a log prints it bare."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, key)
    elif isinstance(value, list):
        # A command's flag and its value are two items.
        yield from _by_shape(" ".join(item for item in value if isinstance(item, str)))
        for item in value:
            yield from secrets_in(item, name)
    elif isinstance(value, str):
        if is_secret(name, value):
            yield name, value
        for setting in re.finditer(r"(?:^|[\s'=])(?=([A-Z_][A-Z0-9_]*)=([^\s']+))", value):
            if is_secret(setting[1], setting[2]):
                yield setting[1], setting[2]
        yield from _by_shape(value)


def _by_shape(text: str) -> Iterator[tuple[str, str]]:
    for match in USER_IN_ADDRESS.finditer(text):
        user, _, password = match["secret"].partition(":")
        # A user with no password is a token only if it is long; otherwise it may also name the repository.
        for secret in (password, user if len(user) >= 20 else ""):
            if could_be_secret(secret):
                yield "credential", secret
                yield "credential", unquote(secret)
    for shape in SHAPES:
        for match in shape.finditer(text):
            yield "credential", match["secret"]


def written_secrets(text: str, *, settings: bool = False) -> Iterator[re.Match[str]]:
    """Where a text gives a credential to a name. In a file of `settings`, a bare word is a value and not code."""
    for match in _ASSIGNMENT.finditer(text):
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", match["name"]).upper()
        value, by = match["secret"], match["by"]
        if not _ENDS_LIKE_A_SECRET.search(name) or _OF_A_TOKENIZER.search(name) or _STANDS_IN.search(value):
            continue
        is_literal = match["quote"] or settings or (by == "=" and match["name"].isupper()) or by == ">"
        if not is_literal and _CODE.fullmatch(value):
            continue
        is_sure = _SURELY_SECRET.search(name) and "," not in by and could_be_secret(value) and len(value) >= 6
        if (is_sure and (" " not in value or "PASS" in name)) or (_RANDOM_PART.search(value) and " " not in value):
            yield match
    for login in _LOGINS:
        yield from (match for match in login.finditer(text) if not _STANDS_IN.search(match["secret"]))


def secrets_of_file(name: str, content: bytes) -> list[tuple[int, str]]:
    """(line, credential). Dropping NULs lets the same patterns read UTF-16."""
    text = content.replace(b"\0", b"").decode("utf-8-sig", errors="ignore")
    found = written_secrets(text, settings=bool(_SETTINGS_FILE.search(name)))
    return sorted((text.count("\n", 0, match.start("secret")) + 1, match["secret"]) for match in found)


def names_credentials(path: str) -> bool:
    """Whether a file or a folder at this path in a project is there to hold credentials."""
    return _FILE_OF_CREDENTIALS.search(path) is not None


def holds_credentials(path: str, place: Path) -> bool:
    """By its name or that of what it links to. Small files of settings, near the project's top, are also read."""
    if names_credentials(path) or names_credentials(place.name):
        return True
    is_settings = path.count("/") < 3 and (_SETTINGS_FILE.search(path) or path.endswith((".json", ".toml")))
    if not (is_settings and os.path.isfile(place) and os.access(place, os.R_OK)):
        return False
    content = place.read_bytes() if place.stat().st_size <= _LARGEST_SETTINGS else b""
    return bool(secrets_of_file(path, content)) or any(_by_shape(content.decode(errors="replace")))
