"""Addresses that a stack's jobs cannot reach, and watchers who would not hear."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from repro.environments.locking.locks import current_lock
from repro.environments.store import downloads
from repro.model.environment import EnvironmentSpec
from repro.model.jobs import Finding, Submission
from repro.remote.cloud.aws.account import UPDATE, Account
from repro.remote.cloud.aws.api import Service
from repro.remote.cloud.findings import attempted
from repro.remote.cloud.job_environments import wanted
from repro.remote.cloud.outbox import TOPIC

_PORTS = {"https": 443, "http": 80, "ssh": 22, "git": 9418}
_URL = re.compile(r"[a-z][a-z+]*://[^\s;]+")


def check_addresses(account: Account, submission: Submission, locks: Path | None) -> Iterator[Finding]:
    for name, spec in wanted(submission).items():
        what = f"The environment '{name}'"
        for source in spec.sources.values():
            yield from _reachable(account, what, _git_url(source.git))
        if lock := current_lock(name, spec, locks):
            urls = [package.url for package in downloads.locked_files(lock)]
            for url in {urlsplit(url)[:2]: url for url in urls if not downloads.local_path(url)}.values():
                yield from _reachable(account, what, url)
            continue
        for url in _places(spec):
            if downloads.local_path(url):
                reason = f"{what} has no lock, and names {url}, which the coordinator cannot see."
                locking = "Pin it exactly, since what floats is locked on AWS." if spec.floats else "Run `repro lock`."
                yield Finding.error("address", reason, f"{locking} The files of a lock are uploaded.")
            else:
                yield from _reachable(account, what, url)


def check_watchers_hear(account: Account, watchers: Sequence[str]) -> Iterator[Finding]:
    webhooks = [address for address in watchers if not TOPIC.fullmatch(address)]
    if set(watchers) - {*webhooks, account.topic}:
        yield Finding.error(
            "watcher", f"The coordinator may publish only to the stack's own topic, {account.topic}.", None
        )
    for address in webhooks:
        yield from _reachable(account, "A webhook", address)
    if watchers and not account.relays:
        reason = (
            "This stack tells nobody when a firing is dropped, and no webhook when a coordinator is lost. "
            "Such a night looks like a quiet one."
        )
        yield Finding.warning("watcher", reason, UPDATE)
    if account.topic in watchers:
        yield from attempted("The topic's subscribers", _subscribed(account), UPDATE)


def _subscribed(account: Account) -> Iterator[Finding]:
    found = Service("sns").every("list_subscriptions_by_topic", "Subscriptions", TopicArn=account.topic)
    if not any(one["SubscriptionArn"].startswith("arn:") for one in found):
        remedy = "Confirm the mail from SNS." if found else "Set the stack's Email, or give --notify a webhook."
        yield Finding.warning("watcher", "The stack's topic has no confirmed subscriber, so nobody hears it.", remedy)


def _places(spec: EnvironmentSpec) -> Iterator[str]:
    for text in (*spec.channels, *spec.pip, spec.index or ""):
        yield from _URL.findall(downloads.as_url(text))


def _git_url(address: str) -> str:
    """git reads `user@host:path` as ssh."""
    return address if "://" in address else f"ssh://{address.replace(':', '/', 1)}"


def _reachable(account: Account, what: str, url: str) -> Iterator[Finding]:
    """Only the host is named: the rest of an address may be a secret."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or _PORTS.get(parts.scheme.rpartition("+")[2])
    except ValueError:
        yield Finding.error("address", f"{what} has an address that is not valid.", None)
        return
    if port != 443 and not account.any_port:
        reason = f"{what} needs port {port} of {host}, and the stack lets only port 443 out."
        yield Finding.error("address", reason, "Use an https:// address, or update the stack with Outbound=ALL.")
    elif _private(host):
        reason = f"{what} is at {host}, which is not on the internet."
        yield Finding.warning("address", reason, "Jobs reach it only if you have connected the stack's VPC to it.")


def _private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".lan", ".localhost"))
