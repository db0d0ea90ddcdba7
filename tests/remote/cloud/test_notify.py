from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from repro.errors import BadInput
from repro.model.jobs import Conclusion
from repro.progress import Progress
from repro.remote.cloud import notify
from repro.remote.cloud import notify as outbox
from repro.remote.cloud.storage import SharedFolder
from tests.support.webhook import webhook


class Nights(Progress):
    def __init__(self, storage, hook):
        self.storage, self.hook, self.notes = storage, hook, []

    def note(self, message):
        self.notes.append(message)

    def end(self, day, failures=(), **verdicts):
        """What the webhook hears when this night's run ends."""
        self.hook.messages.clear()
        conclusion = Conclusion(url=f"https://reports.example/{day}", verdicts=verdicts, failures=list(failures))
        notify.tell(self.storage, "nightly", f"2027010{day}-nightly", conclusion, self)
        return self.hook.messages


@pytest.fixture
def nights(tmp_path):
    with webhook() as hook:
        storage = SharedFolder(tmp_path)
        notify.keep_watchers(storage, "nightly", notify.check_watchers([hook.url]))
        yield Nights(storage, hook)


def test_only_a_change_is_told_and_only_once(nights):
    assert nights.end(1, a="not_reproduced") == []
    assert nights.end(2, a="not_reproduced", new="reproduced") == []
    assert nights.end(3, a="reproduced", new="reproduced") == [
        "repro 20270103-nightly: 1 verdict changed\na: not_reproduced -> reproduced\nhttps://reports.example/3"
    ]
    assert nights.end(3, a="reproduced", new="reproduced") == []
    assert nights.end(4, a="reproduced", new="reproduced") == []


def test_a_failure_is_told_and_does_not_hide_the_next_change(nights):
    nights.end(1, a="not_reproduced")
    assert "the disk is full" in nights.end(2, ["the disk is full"])[0]
    assert "a: not_reproduced -> reproduced" in nights.end(3, a="reproduced")[0]


def test_a_change_that_was_not_delivered_is_told_later(nights):
    nights.end(1, a="not_reproduced")
    nights.hook.status = 404
    assert nights.end(2, a="reproduced") == []
    assert nights.notes == ["A notification was not delivered. The webhook at 127.0.0.1 answered 404."]
    nights.hook.status = 200
    assert "a: not_reproduced -> reproduced" in nights.end(3, a="reproduced")[0]


def test_a_message_stays_short(nights):
    nights.end(1, **{f"c{number}": "not_reproduced" for number in range(100)})
    (message,) = nights.end(2, ["why\n" * 500] * 30, **{f"c{number}": "not_run" for number in range(100)})
    assert len(message.splitlines()) == 12
    assert "... and 96 more" in message


@pytest.mark.parametrize(
    "address",
    ["me@example.org", "hooks.example/x", "https://x:port/", "http://[/", "arn:aws:sqs:us-east-1:123456789012:q"],
)
def test_an_address_of_another_kind_is_refused(address):
    with pytest.raises(BadInput, match="--notify takes"):
        notify.check_watchers([address])


def test_each_watcher_gets_each_message_once_however_late(nights):
    with webhook() as other:
        notify.keep_watchers(nights.storage, "nightly", notify.check_watchers([nights.hook.url, other.url]))
        other.status = 404
        assert len(nights.end(1, ["the disk is full"])) == 1
        assert len(nights.end(2, ["the node failed"])) == 1
        other.status = 200
        assert nights.end(3) == nights.end(4) == []
    assert [message.splitlines()[1] for message in other.messages] == ["the disk is full", "the node failed"]


def test_a_webhook_that_is_busy_is_tried_again(nights, monkeypatch):
    answers = iter([503, 429, 200])
    monkeypatch.setattr(outbox, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(outbox.requests, "post", lambda *_, **__: SimpleNamespace(status_code=next(answers)))
    nights.end(1, ["the disk is full"])
    assert (list(answers), nights.notes) == ([], [])


@pytest.mark.parametrize("fault", ["matrix", "option", "folder", "no site", "no cluster"])
def test_a_scheduled_run_that_cannot_be_submitted_is_told(project, repro, tmp_path, monkeypatch, fault):
    project.write(one=project.scenario())
    monkeypatch.setenv("PATH", str(tmp_path))
    if fault == "matrix":
        project.matrix.write_text("scenarios: [")
    if fault == "folder":
        (tmp_path / "shared").write_text("in the way")
    arguments = [] if fault == "no site" else ["--to", f"slurm:{tmp_path / 'shared'}"]
    arguments += ["--timeout", "1s"] if fault == "option" else []
    with webhook() as hook:
        code = 3 if fault in ("folder", "no cluster") else 2
        repro("submit", *arguments, "--schedule", "nightly", "--notify", hook.url, code=code)
    (message,) = hook.messages
    assert "The run could not be submitted" in message


def test_a_schedule_that_has_stopped_firing_is_told_once_a_day(nights, repro):
    arguments = ["schedule", "check", "nightly", "--to", f"slurm:{nights.storage.path}", "--within", "26h"]
    for _ in range(2):
        assert repro(*arguments, code=3)["problems"] == ["No run has begun in the last 26h."]
    assert nights.hook.messages == ["repro nightly: no run\nNo run has begun in the last 26h."]
    nights.storage.put(f"work/-runs/{notify.scheduled_run_id('nightly', datetime.now(UTC))}", b"")
    assert repro(*arguments)["problems"] == []
