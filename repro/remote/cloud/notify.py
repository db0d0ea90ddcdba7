"""Tell a schedule's watchers when a verdict changes or a run fails. A message is kept until each has it."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from urllib.parse import urlsplit

import requests
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_incrementing

from repro.errors import BadInput, MachineFailure, ReproError
from repro.model.base import digest, parse_stored
from repro.model.jobs import Conclusion, Message, Watchers
from repro.model.matrix import Verdict
from repro.model.results import ClaimResult, Results
from repro.progress import Progress
from repro.remote.cloud.storage import Storage
from repro.report import figures

TRIES = 3
PAUSE_SECONDS = 1.0
TOPIC = re.compile(r"arn:aws[\w-]*:sns:(?P<region>[\w-]+):\d{12}:[\w-]+")


class _Temporary(MachineFailure):
    """The same post may succeed in a moment."""


class Outbox:
    """A message that all have received stays as an empty object, so that it is not sent again."""

    def __init__(self, storage: Storage, schedule: str) -> None:
        self._storage, self._schedule = storage, schedule
        self._prefix = f"schedules/{schedule}/outbox/"

    def watchers(self) -> list[str]:
        key = f"schedules/{self._schedule}/watchers.json"
        stored = self._storage.get(key)
        return parse_stored(Watchers, stored, key).addresses if stored else []

    def add(self, name: str, text: str) -> None:
        """A second message of the same name is dropped. Messages are sent in the order of their names."""
        content = Message(text=text).model_dump_json().encode() if self.watchers() else b""
        self._storage.put_if_absent(f"{self._prefix}{name}.json", content)

    def replace_link(self, old: str, new: str) -> None:
        for key, message in self._waiting().items():
            if old in message.text:
                self._save(key, message.model_copy(update={"text": message.text.replace(old, new)}))

    def send(self, progress: Progress) -> int:
        """Return how many messages some watcher still lacks."""
        waiting = self._waiting()
        watchers = self.watchers() if waiting else []
        unreachable: set[str] = set()
        for key, message in list(waiting.items()):
            owed = [address for address in watchers if digest(address) not in message.received]
            received = [one for one in owed if one not in unreachable and deliver(one, message.text, progress)]
            unreachable |= set(owed) - set(received)
            if received == owed:
                self._storage.put(key, b"")
                del waiting[key]
            elif received:
                self._save(key, message.model_copy(update={"received": [*message.received, *map(digest, received)]}))
        return len(waiting)

    def _waiting(self) -> dict[str, Message]:
        contents = {key: self._storage.get(key) for key, size in self._storage.list(self._prefix).items() if size}
        return {key: parse_stored(Message, content, key) for key, content in contents.items() if content}

    def _save(self, key: str, message: Message) -> None:
        self._storage.put(key, message.model_dump_json().encode())


def deliver(address: str, text: str, progress: Progress) -> bool:
    try:
        if topic := TOPIC.fullmatch(address):
            from repro.remote.cloud.aws.api import Service  # boto3 is slow to import, and Slurm does not need it

            subject = text.partition("\n")[0][:99]
            Service("sns", topic["region"]).call("publish", TopicArn=address, Subject=subject, Message=text)
        else:
            Retrying(
                retry=retry_if_exception_type(_Temporary),
                stop=stop_after_attempt(TRIES),
                wait=wait_incrementing(PAUSE_SECONDS, PAUSE_SECONDS),
                reraise=True,
            )(_post, address, text)
    except ReproError as error:
        progress.note(f"A notification was not delivered. {error.reason}")
        return False
    return True


def _post(address: str, text: str) -> None:
    """Errors name the host only: the rest of a webhook's address is its secret."""
    webhook = f"The webhook at {urlsplit(address).hostname}"
    try:
        status = requests.post(address, json={"text": text}, timeout=20, allow_redirects=False).status_code
    except requests.RequestException as error:
        raise _Temporary(f"{webhook} could not be reached ({type(error).__name__}).") from None
    if status >= 300:
        raise (_Temporary if status >= 500 or status == 429 else MachineFailure)(f"{webhook} answered {status}.")


MOST_LINES = 4
LONGEST_LINE = 240


def check_schedule_name(name: str) -> str:
    # Scheduler allows 64 characters; the rest is for the suffix of a line that needs two schedules.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", name):
        raise BadInput(f"'{name}' cannot name a schedule.", "Use up to 48 letters, digits, - and _.")
    return name


def scheduled_run_id(schedule: str, time: datetime) -> str:
    return f"{time:%Y%m%d-%H%M%S}-{schedule}"


def check_watchers(addresses: Sequence[str]) -> Watchers:
    for address in addresses:
        if not TOPIC.fullmatch(address) and not _is_webhook(address):
            raise BadInput("--notify takes a webhook's https:// address, or an SNS topic's ARN.")
    return Watchers(addresses=list(addresses))


def _is_webhook(address: str) -> bool:
    try:
        parts = urlsplit(address)
        return bool(re.fullmatch(r"https?://\S+", address) and parts.hostname and parts.port != 0)
    except ValueError:
        return False


def keep_watchers(storage: Storage, schedule: str, watchers: Watchers) -> None:
    storage.put(f"schedules/{schedule}/watchers.json", watchers.model_dump_json().encode())


def verdicts_of(results: Results) -> dict[str, Verdict]:
    return {label_of(claim): claim.verdict for claim in results.claims}


def label_of(claim: ClaimResult) -> str:
    values = (f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in claim.across.items())
    label = f"{claim.scenario}/{claim.claim}" + (f" [{', '.join(sorted(values))}]" if claim.across else "")
    return label + (" (stand-in)" if claim.stand_in else "")


def compose(run: str, now: Conclusion, before: Mapping[str, Verdict], causes: Mapping[str, str] = {}) -> str | None:
    """A few lines, or None if there is nothing to say."""
    changes = [
        f"{label}: {before[label]} -> {verdict}" + (f". {causes[label]}" if causes.get(label) else "")
        for label, verdict in now.verdicts.items()
        if before.get(label, verdict) != verdict
    ]
    if not changes and not now.failures:
        return None
    counts = [
        f"{figures.count(len(changes), 'verdict')} changed" if changes else "",
        figures.count(len(now.failures), "failure") if now.failures else "",
    ]
    lines = [f"repro {run}: {', '.join(filter(None, counts))}", *_few(changes), *_few(now.failures), now.shown_link]
    return "\n".join(filter(None, lines))


def _few(lines: list[str]) -> list[str]:
    shown = [" ".join(line.split())[:LONGEST_LINE] for line in lines[:MOST_LINES]]
    return shown + ([f"... and {len(lines) - MOST_LINES} more"] if len(lines) > MOST_LINES else [])


def tell(
    storage: Storage, schedule: str, run: str, now: Conclusion, progress: Progress, causes: Mapping[str, str] = {}
) -> None:
    """Compare with the schedule's last verdicts, and send what there is to say, after any message still owed."""
    outbox, told = Outbox(storage, schedule), f"schedules/{schedule}/told/"
    earlier = [key for key in storage.list(told) if key <= f"{told}{run}.json"]
    if f"{told}{run}.json" not in earlier:
        before = parse_stored(Conclusion, storage.get(earlier[-1]) or b"", earlier[-1]).verdicts if earlier else {}
        if message := compose(run, now, before, causes):
            outbox.add(f"{run}.result", message)
        storage.put(f"{told}{run}.json", Conclusion(verdicts=before | now.verdicts).model_dump_json().encode())
    outbox.send(progress)


def reason_of(error: BaseException) -> str:
    if isinstance(error, ReproError):
        return error.reason
    return repr(error) if isinstance(error, Exception) else "it was interrupted."
