"""Batch and Scheduler against moto, with no containers: jobs stay SUBMITTED, and the test plays their parts."""

import base64
import hashlib
import io
import json
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from types import SimpleNamespace

import pytest
from cfnlint.decode import cfn_yaml
from werkzeug.wrappers import Response

from repro.cli.main import main
from repro.environments.store import downloads
from repro.errors import BadInput, MachineFailure
from repro.files import write_whole
from repro.model.jobs import Dispatch
from repro.model.lock import Lock, PipPackage
from repro.progress import SILENT
from repro.remote.cloud import control, coordinator
from repro.remote.cloud.aws import TEMPLATE, batch, checks, jobs, roles, runner
from repro.remote.cloud.aws import jobs as limits
from repro.remote.cloud.aws.batch import Batch
from repro.remote.cloud.aws.schedules import submission_for
from repro.remote.cloud.coordinator import coordinate
from repro.remote.cloud.notify import check_watchers, keep_watchers
from repro.remote.cloud.run_storage import RunStorage
from repro.remote.cloud.states import survey
from repro.remote.store import Store
from tests.support.aws import ACCOUNT, PERSON, SITE, STACK, Call, emulated, refusal, reply
from tests.support.demo import BROKEN, MENDED, QUESTIONS, ask, publish_demo
from tests.support.environments import wheel
from tests.support.webhook import webhook

pytestmark = pytest.mark.aws


@pytest.fixture(scope="module")
def stack():
    with emulated("127.0.0.1:9/unused", MaxVcpus=48) as emulator:
        yield emulator


@pytest.fixture
def aws(stack, project, monkeypatch):
    monkeypatch.setattr(runner, "push_images", lambda _, made, *rest: made.model_copy(update={"runner": "runner:1"}))
    monkeypatch.setattr(batch, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setenv("REPRO_TO", SITE)
    write_matrix(project)
    stack.reset()
    yield stack
    assert stack.complaints == []


def write_matrix(project, gpus=2, memory="30GiB", **pins):
    environments = {"cuda": {"python": "3.10", "torch": "2.1.0", "cuda": "11.8"} | pins}
    claims = {"a": project.claim(requires={"gpus": gpus, "memory": memory})}
    project.write(environments, one=project.scenario(claims, params={"environment": "cuda"}))
    if not pins:
        write_whole(project.folder / "images/cuda.lock.json", Lock(spec=environments["cuda"]).model_dump_json())


def as_coordinator(aws, monkeypatch, run):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", aws.role("CoordinatorRole"))
    site = Batch(STACK)
    return site, RunStorage.of_run(site.storage, run).submission()


def dispatch(aws, run):
    with pytest.MonkeyPatch.context() as patch:
        site, submission = as_coordinator(aws, patch, run)
        site.dispatch(submission, SILENT)


def test_each_queue_gets_a_job_with_its_gpus_timeout_and_retries(aws, repro, monkeypatch):
    run = repro("submit", "--gpu-queue", "t4,a10g", "--timeout", "20m", "--attempts", "4")["run"]
    assert [job["jobQueue"] for job in aws.made("batch:SubmitJob")] == ["lab-coordinator"]
    site, submission = as_coordinator(aws, monkeypatch, run)
    site.dispatch(submission, SILENT)
    _, *sent = aws.made("batch:SubmitJob")
    assert [job["jobQueue"] for job in sent] == ["lab-t4", "lab-a10g"]
    for job in sent:
        resources = {need["type"]: need["value"] for need in job["containerOverrides"]["resourceRequirements"]}
        assert resources == {"VCPU": "4", "MEMORY": str(31 * 1024), "GPU": "2"}
        assert (job["timeout"], job["retryStrategy"]["attempts"]) == ({"attemptDurationSeconds": 1200}, 4)
        rules = job["retryStrategy"]["evaluateOnExit"]
        assert (rules[0], rules[-1]["action"]) == ({"onStatusReason": "Host EC2*", "action": "RETRY"}, "EXIT")


def test_a_lost_answer_or_a_restarted_coordinator_submits_no_job_twice(aws, repro, monkeypatch):
    site, submission = as_coordinator(aws, monkeypatch, repro("submit", "--gpu-queue", "t4,a10g")["run"])
    faults = ["lose the answer", "throttle"]

    def fault(call, answer):
        if call.action != "batch:submitjob" or not faults:
            return answer()
        if faults.pop(0) == "throttle":
            return refusal(429, "TooManyRequestsException")
        answer()
        return refusal(500, "ServerException")

    aws.fault = fault
    site.dispatch(submission, SILENT)
    site.dispatch(submission, SILENT)
    assert not faults
    ids = RunStorage.of_run(site.storage, submission.plan.run).read(Dispatch).ids
    assert list(ids.values()) == [job.job_id for job in aws.jobs[1:]] == list(site.unended(submission))


def test_a_job_s_role_reaches_its_own_run_and_no_other(aws, repro, monkeypatch):
    other, run = repro("submit")["run"], repro("submit")["run"]
    site, submission = as_coordinator(aws, monkeypatch, run)
    site.dispatch(submission, SILENT)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", roles.role_name(site.account, run))
    store = Store(f"s3://{site.account.bucket}")
    store.put(f"work/{run}/jobs/any/note", b"mine")
    assert store.get(f"work/{run}/order.json")
    assert aws.complaints == []
    for key in (f"work/{run}/order.json", f"work/{other}/jobs/any/note", "environments/x", "reports/index.html"):
        with pytest.raises(MachineFailure, match="denied"):
            store.put(key, b"not mine")
    for key in (f"work/{other}/order.json", "schedules/nightly/watchers.json"):
        with pytest.raises(MachineFailure, match="denied"):
            store.get(key)
    aws.complaints.clear()


def test_status_asks_for_a_hundred_jobs_at_a_time(aws, project):
    reported = Batch(STACK).look(project.submission(containers=True), [f"gone-{number}" for number in range(250)])
    assert [len(call["jobs"]) for call in aws.made("batch:DescribeJobs")] == [100, 100, 50]
    assert {one.state for one in reported.values()} == {"waiting"}


def test_cancel_stops_every_job_publishes_and_leaves_no_role(aws, repro):
    run = repro("submit")["run"]
    dispatch(aws, run)
    assert repro("status", run)["state"] == "waiting"
    cancelled = repro("cancel", run)
    assert (cancelled["state"], cancelled["jobs"][0]["state"]) == ("cancelled", "failed")
    assert cancelled["url"].startswith(aws.endpoint)
    assert [job.stop for job in aws.jobs] == [True, True]
    assert not [role for role in aws.client("iam").list_roles()["Roles"] if role["RoleName"].startswith("repro-run")]
    definitions = aws.client("batch").describe_job_definitions(status="ACTIVE")["jobDefinitions"]
    assert ["coordinator" in definition["jobDefinitionName"] for definition in definitions] == [True]


def test_what_is_not_there_is_named_before_anything_is_sent(aws, repro):
    assert "has no queue 'a10'. Did you mean 'a10g'?" in repro("submit", "--gpu-queue", "a10", code=2)["error"]
    assert "has no run 'x'" in repro("cancel", "x", code=2)["error"]
    assert "There is no schedule 'x'" in repro("schedule", "remove", "x", code=2)["error"]
    assert (
        "Europe/Paris"
        in repro("schedule", "add", "x", "--cron", "@daily", "--timezone", "Europe/Pari", code=2)["error"]
    )
    assert "cannot name a schedule" in repro("schedule", "add", "a b", "--cron", "@daily", code=2)["error"]
    assert repro("schedule", "add", "x", "--cron", "@daily", "--dry-run")["expressions"] == ["cron(0 0 * * ? *)"]
    assert (
        "no scenario 'two'" in repro("schedule", "add", "x", "--cron", "@daily", "--scenario", "two", code=2)["error"]
    )
    assert not aws.made("s3:PutObject")


def test_a_run_that_batch_refused_is_not_left_waiting(aws, repro):
    aws.fault = lambda call, answer: refusal(400, "ClientException") if call.action == "batch:submitjob" else answer()
    assert "submit_job failed" in repro("submit", code=3)["error"]
    assert "could not be submitted" in repro("status", "latest", code=3)["problem"]
    assert len(aws.made("batch:SubmitJob")) == 1


def test_a_stack_that_is_not_there(aws, repro, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "administrator")
    (finding,) = repro("doctor", "--to", "aws:other")["findings"]
    assert finding["reason"] == "There is no stack 'other' in us-east-1."
    assert re.search("ZoneA=us-east-1. ZoneB=us-east-1.", finding["remedy"])


def test_schedules_are_added_replaced_listed_and_removed(aws, repro):
    def stored():
        scheduler = aws.client("scheduler")
        names = [one["Name"] for one in scheduler.list_schedules(GroupName=STACK)["Schedules"]]
        return {name: scheduler.get_schedule(Name=name, GroupName=STACK) for name in sorted(names)}

    added = repro("schedule", "add", "night", "--cron", "30 2 1 * fri", "--timezone", "Asia/Tokyo")
    assert "no permanent address" in added["warnings"][0]
    by_day, by_weekday = stored().values()
    assert [by_day["ScheduleExpression"], by_weekday["ScheduleExpression"]] == added["expressions"]
    assert by_day["Target"] == by_weekday["Target"]
    assert (
        json.loads(by_day["Target"]["Input"])["ContainerOverrides"]["Command"][-1] == "<aws.scheduler.scheduled-time>"
    )

    assert "no confirmed subscriber" in added["warnings"][1]
    watched = ["--public-base", "https://r.example", "--notify", "https://hooks.example.org/T0"]
    assert not repro("schedule", "add", "nightly", "--cron", "@daily", *watched)["warnings"]
    assert repro("schedule", "list")["schedules"] == [
        {"name": "night", "cron": "30 2 1 * fri", "timezone": "Asia/Tokyo", "enabled": True},
        {"name": "nightly", "cron": "@daily", "timezone": "UTC", "enabled": True},
    ]
    repro("schedule", "add", "night", "--cron", "0 4 * * *")
    assert stored().keys() == {"night", "nightly"}
    assert stored()["night"]["ScheduleExpression"] == "cron(0 4 * * ? *)"
    repro("schedule", "remove", "night")
    assert stored().keys() == {"nightly"}
    assert not aws.jobs


def test_the_runner_gets_the_dependencies_of_the_checkout_and_not_of_an_older_installation(monkeypatch):
    monkeypatch.setattr(runner, "requires", lambda name: ["boto3>=1.36"])
    assert any(need.startswith("tenacity") for need in runner.runtime_spec().pip)


def test_only_ecr_is_given_ecr_s_password(aws):
    assert runner.login_for("127.0.0.1:9/unused") is None
    login = runner.login_for("123456789012.dkr.ecr.us-east-1.amazonaws.com/runner")
    token = aws.client("ecr").get_authorization_token()["authorizationData"][0]["authorizationToken"]
    assert base64.b64decode(token).decode() == "{username}:{password}".format(**login)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"jobName": "-x"}, "cannot name a job"),
        ({"jobName": "x" * 129}, "cannot name a job"),
        ({"timeout": {"attemptDurationSeconds": 59}}, "seconds of a timeout"),
        ({"retryStrategy": {"attempts": 11}}, "attempts of a job"),
        ({"retryStrategy": {"evaluateOnExit": [{}] * 6}}, "retry rules"),
        ({"containerOverrides": {"command": ["x" * 8192]}}, "overrides"),
        ({"containerOverrides": {"command": [""]}}, "empty argument"),
        ({"tags": {"x": "y" * 30 * 1024}}, "bytes of a job"),
    ],
)
def test_a_request_past_a_limit_is_not_sent(change, cause):
    with pytest.raises(BadInput, match=cause):
        limits.checked_job({"jobName": "x"} | change)


def test_long_and_foreign_names_fit_and_stay_apart():
    names = {jobs.batch_name("run", word) for word in ("é", "è", "x" * 200, "x" * 201)}
    assert len(names) == 4
    assert all(limits.checked_job({"jobName": name}) for name in names)


def change_reply(aws, action, change):
    """moto's answer to an action, as `change` edits its JSON."""

    def fault(call, answer):
        if call.action != action.lower():
            return answer()
        document = json.loads(answer().get_data())
        change(document)
        return reply(document)

    aws.fault = fault


def with_computes(aws, **fields):
    def change(document):
        for compute in document["computeEnvironments"]:
            (compute["computeResources"] if "maxvCpus" in fields else compute).update(fields)

    change_reply(aws, "batch:DescribeComputeEnvironments", change)


@pytest.mark.parametrize(
    ("needs", "flags", "cause", "remedy"),
    [
        ({}, [], "takes a g4dn.12xlarge with 48 vCPUs. The queue 't4' allows 16", "MaxVcpus=48"),
        ({"gpus": 5}, [], "the largest machine of the queue 't4', g4dn.12xlarge", "Ask for less"),
        ({"gpus": 1}, ["--memory", "64GiB"], "takes a g4dn.12xlarge", "MaxVcpus=48"),
        ({"gpus": 1}, ["--cpus", "64"], "the largest machine", "Ask for less"),
        ({"gpus": 1}, ["--gpu-queue", "cpu"], "m6i.4xlarge, has 16 vCPUs", "another queue"),
        ({"gpus": 1}, ["--gpu-queue", "a100"], "has no queue 'a100'", "A100=true"),
    ],
)
def test_a_job_that_fits_no_machine_is_refused(aws, project, repro, needs, flags, cause, remedy):
    with_computes(aws, maxvCpus=16)
    write_matrix(project, **needs)
    refused = repro("submit", *flags, code=2)
    assert cause in refused["error"]
    assert remedy in refused["remedy"]
    assert not aws.made("batch:SubmitJob") + aws.made("s3:PutObject")


def test_an_invalid_compute_environment_is_named(aws, repro):
    with_computes(aws, status="INVALID", statusReason="CLIENT_ERROR - Not authorized to perform sts:AssumeRole")
    assert "is invalid: CLIENT_ERROR" in repro("schedule", "add", "x", "--cron", "@daily", code=2)["error"]


@pytest.mark.parametrize(
    ("ended", "retried"),
    [
        ({"onStatusReason": "Host EC2 (instance i-0123) terminated."}, True),
        ({"onStatusReason": "Essential container in task exited", "onReason": "AGENT"}, True),
        ({"onStatusReason": "Task failed to start", "onReason": "CannotPullContainerError: timeout"}, True),
        ({"onStatusReason": "ECS was unable to assume the role 'arn:aws:iam::1:role/x'"}, True),
        ({"onStatusReason": "Essential container in task exited", "onExitCode": "3"}, True),
        ({"onStatusReason": "Essential container in task exited", "onExitCode": "2"}, False),
        ({"onStatusReason": "Essential container in task exited", "onReason": "OutOfMemoryError: killed"}, False),
    ],
)
def test_a_job_is_retried_when_the_fault_is_not_its_own(ended, retried):
    """As Batch documents it: the first rule that matches decides, and with none the job is retried."""
    matching = (
        rule["action"]
        for rule in jobs.RETRY_RULES
        if all(fnmatchcase(ended.get(key, ""), pattern) for key, pattern in rule.items() if key != "action")
    )
    assert (next(matching, "RETRY") == "RETRY") == retried


@pytest.mark.parametrize(
    ("pins", "flags", "cause"),
    [
        ({}, ["--notify", "https://hooks.example.org:8443/s3cr3t"], "A webhook needs port 8443 of hooks.example.org"),
        ({}, ["--notify", "http://hooks.example.org/s3cr3t"], "port 80"),
        ({}, ["--notify", "arn:aws:sns:us-east-1:123456789012:other"], "only to the stack's own topic"),
        ({"torch": "latest", "index": "https://me:s3cr3t@wheels.example.org:8080/simple"}, [], "port 8080"),
        ({"torch": "latest", "channels": ["http://conda.example.org/c"]}, [], "port 80 of conda.example.org"),
        ({"torch": "latest", "pip": ["x @ file:///wheels/x-1-py3-none-any.whl"]}, [], "the coordinator cannot see"),
        ({"sources": {"x": {"git": "git@git.example.org:lab/x.git", "branch": "main"}}}, [], "port 22"),
    ],
)
def test_an_address_that_jobs_cannot_reach_is_refused(aws, project, repro, pins, flags, cause):
    write_matrix(project, **pins)
    refused = repro("schedule", "add", "x", "--cron", "@daily", *flags, code=2)
    assert cause in refused["error"]
    assert "s3cr3t" not in str(refused)
    assert not aws.made("s3:PutObject")


def test_a_schedule_s_local_wheel_outlasts_the_bucket_s_expiry(aws, project, repro, monkeypatch, tmp_path):
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "cache"))
    wheel, sha256 = tmp_path / "mine-1-py3-none-any.whl", hashlib.sha256(b"wheel").hexdigest()
    wheel.write_bytes(b"wheel")
    path = project.folder / "images/cuda.lock.json"
    package = PipPackage(name="mine", version="1", url=wheel.as_uri(), sha256=sha256)
    path.write_text(Lock.model_validate_json(path.read_text()).model_copy(update={"pip": [package]}).model_dump_json())
    repro("schedule", "add", "nightly", "--cron", "@daily")
    target = aws.client("scheduler").get_schedule(Name="nightly", GroupName=STACK)["Target"]
    *start, version, _ = json.loads(target["Input"])["ContainerOverrides"]["Command"]
    assert start == ["cloud", "fire", SITE, "nightly"]

    wheel.unlink()
    downloads.download_path(sha256).unlink()
    aws.client("s3").delete_object(Bucket=aws.outputs["Bucket"], Key=f"environments/{sha256}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", aws.role("CoordinatorRole"))
    site = Batch(STACK)
    submission = submission_for(site.storage, "nightly", version, "2027-03-01T00:00:00Z", None)
    site.dispatch(submission, SILENT)
    assert site.storage.get(f"environments/{sha256}") == b"wheel"
    (sent,) = aws.made("batch:SubmitJob")
    bucket, run = f"s3://{site.account.bucket}", "20270301-000000-nightly"
    assert sent["containerOverrides"]["command"] == ["cloud", "job", bucket, run, submission.jobs[0].name]


def test_a_failed_job_names_its_log_stream(aws, repro):
    run = repro("submit")["run"]
    assert aws.made("batch:SubmitJob")[0]["containerOverrides"]["command"] == ["cloud", "coordinate", SITE, run]
    dispatch(aws, run)
    failed = {"status": "FAILED", "container": {"exitCode": 1}, "attempts": [{"container": {"logStreamName": "r/d/1"}}]}
    change_reply(aws, "batch:DescribeJobs", lambda document: document["jobs"][0].update(failed))
    status = repro("status", run, code=3)
    command = f"aws logs get-log-events --log-group-name {Batch(STACK).account.log_group} --log-stream-name r/d/1"
    assert command in status["jobs"][0]["remedy"]
    assert command in status["problem"]


def test_the_stack_tells_webhooks_of_a_lost_coordinator_and_a_dropped_firing(aws, repro, monkeypatch):
    repro("submit", "--schedule", "nightly")
    (sent,) = aws.made("batch:SubmitJob")
    resources = cfn_yaml.loads(TEMPLATE.read_text())["Resources"]
    (pattern,) = resources["CoordinatorLost"]["Properties"]["EventPattern"]["detail"]["jobName"]
    assert sent["jobName"].startswith(pattern["prefix"])
    relay, storage = {}, Batch(STACK).storage
    exec(str(resources["Relay"]["Properties"]["Code"]["ZipFile"]), relay)
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    monkeypatch.setenv("BUCKET", aws.outputs["Bucket"])
    monkeypatch.setenv("STACK", STACK)
    storage.put("schedules/unwatched/told/x.json", b"")
    with webhook() as nightly, webhook() as weekly:
        for name, hook in (("nightly", nightly), ("weekly", weekly)):
            keep_watchers(storage, name, check_watchers([hook.url, aws.outputs["Topic"]]))
        for name in (sent["jobName"], "schedule-nightly"):
            job = {"jobName": name, "jobId": "1", "status": "FAILED", "statusReason": "OutOfMemoryError"}
            relay["handler"]({"detail-type": "Batch Job State Change", "detail": job}, None)
        assert ["has no report. OutOfMemoryError" in text for text in nightly.messages] == [True, True]
        assert weekly.messages == []
        nightly.status = 500
        with pytest.raises(RuntimeError, match="1 webhooks"):
            relay["handler"]({"source": "aws.cloudwatch", "alarmData": {"state": {"value": "ALARM"}}}, None)
        assert "could not start its run" in weekly.messages[0]


def test_a_stack_without_the_relay_warns_its_watchers(aws):
    account = replace(Batch(STACK).account, relays=False)
    (finding,) = checks.check_watchers_hear(account, ["https://hooks.example.org/T0"])
    assert "looks like a quiet one" in finding.reason


def xml(operation, body):
    return Response(f"<{operation}Response>{body}</{operation}Response>", 200)


@pytest.fixture
def account(aws, monkeypatch):
    """Documented replies for what moto lacks. IAM's simulator answers from the template's own policies."""
    state = SimpleNamespace(quotas={}, zones=["us-east-1a"], forbidden=[], spot_role=True)

    def simulate(body):
        context = {body[key]: body[key.replace("Name", "Values.member.1")] for key in body if key.endswith("KeyName")}
        key, resource = body["PolicySourceArn"].rpartition("/")[2], body["ResourceArns.member.1"]
        for action in (value for name, value in body.items() if name.startswith("ActionNames")):
            call = Call(key, action, [resource], context, {})
            allowed = action not in state.forbidden and aws.permits(call)
            decision = "allowed" if allowed else "implicitDeny"
            yield f"<member><EvalActionName>{action}</EvalActionName><EvalDecision>{decision}</EvalDecision></member>"

    def result(operation, body):
        return xml(operation, f"<{operation}Result>{body}</{operation}Result>")

    def fault(call, answer):
        if call.action == "servicequotas:getservicequota":
            return reply({"Quota": {"Value": state.quotas.get(call.body["QuotaCode"], 64.0)}})
        if call.action == "sts:getcalleridentity":
            return result("GetCallerIdentity", f"<Arn>arn:aws:iam::{ACCOUNT}:user/{PERSON}</Arn>")
        if call.action == "iam:simulateprincipalpolicy":
            results = f"<EvaluationResults>{''.join(simulate(call.body))}</EvaluationResults>"
            return result("SimulatePrincipalPolicy", results)
        if call.action == "iam:getrole" and state.spot_role:
            return result("GetRole", "<Role><RoleName>AWSServiceRoleForEC2Spot</RoleName></Role>")
        if call.action == "ec2:describeinstancetypeofferings":
            item = "<item><instanceType>g4dn.12xlarge</instanceType><location>{}</location></item>"
            offers = f"<instanceTypeOfferingSet>{''.join(map(item.format, state.zones))}</instanceTypeOfferingSet>"
            return xml("DescribeInstanceTypeOfferings", offers)
        return answer()

    aws.fault = fault
    monkeypatch.setattr(checks.engine, "connect", io.StringIO)
    return state


def test_doctor_finds_nothing_in_a_sound_account_and_only_reads(aws, account, repro):
    assert repro("doctor", "--to", SITE) == {"site": SITE, "jobs": 1, "findings": [], "ready": True}
    assert all(re.match(r"\w+:(describe|get|list|simulate)", call.action) for call in aws.calls)


def test_doctor_names_every_fault_at_once(aws, account, repro):
    account.quotas, account.zones = {"L-3819A6DF": 0.0}, ["us-east-1d"]
    account.forbidden, account.spot_role = ["ecr:PutImage"], False
    health = repro("doctor", "--to", SITE, "--notify", "http://hooks.example.org/x", "--notify", "https://10.0.0.1/x")
    found = [(one["severity"], one["code"], f"{one['reason']} {one['remedy']}") for one in health["findings"]]
    expected = [
        ("error", "permission", "may not ecr:PutImage."),
        (
            "error",
            "zone",
            "not sold in us-east-1a or us-east-1b. Make a stack with one of these as its ZoneA: us-east-1d",
        ),
        ("error", "quota", "needs 48 of the quota 'All G and VT Spot Instance Requests', which is 0"),
        ("error", "address", "port 80"),
        ("warning", "permission", "create-service-linked-role"),
        ("warning", "address", "not on the internet"),
    ]
    assert [one[:2] for one in found] == [one[:2] for one in expected]
    assert all(wanted[2] in one[2] for one, wanted in zip(found, expected, strict=True))
    assert not health["ready"]


def test_doctor_says_what_it_could_not_check(aws, account, repro):
    answer = aws.fault
    aws.fault = lambda call, moto: refusal(403, "AccessDenied") if "quota" in call.action else answer(call, moto)
    (finding,) = repro("doctor", "--to", SITE)["findings"]
    assert (finding["code"], finding["reason"][:32]) == ("unchecked", "The quotas could not be checked.")


@pytest.fixture
def demo(aws, tmp_path, monkeypatch):
    """Each job that Batch is given runs in the test, by its own command, as soon as a coordinator waits for it."""

    def play_the_jobs(site, run_storage, submission, progress):
        for job in (job for job in aws.jobs if submission.plan.run in job.job_name and "job" in command_of(job)):
            with monkeypatch.context() as patch:
                for variable in job._get_container_property("environment", []):
                    patch.setenv(variable["name"], variable["value"])
                assert main(command_of(job)) == 0
        return survey(site, submission)

    def play_the_coordinator(site, run, progress):
        with monkeypatch.context() as patch:
            coordinate(as_coordinator(aws, patch, run)[0], run, SILENT)

    publish_demo(tmp_path / "demo", monkeypatch)
    monkeypatch.setattr(coordinator, "_wait", play_the_jobs)
    monkeypatch.setattr(control, "wait", play_the_coordinator)
    monkeypatch.setattr("repro.remote.cloud.job.SIGNAL_GRACE", 0)


def command_of(job):
    return job.container_overrides["command"]


def test_a_backlog_is_an_array_and_a_table_that_links_to_each_run(aws, demo, project, repro):
    (project.folder / "a.md").write_text(BROKEN)
    (project.folder / "b.md").write_text(MENDED)
    done = repro("verify", "a.md", "gone.md", "b.md", "--trust", "--rounds", "3", "--to", SITE)
    assert [row["status"] for row in done["reports"]] == ["still_happens", "not_run", "fixed"]
    assert [job.get("arrayProperties") for job in aws.made("batch:SubmitJob")] == [None, {"size": 2}]
    store, run = Store(f"s3://{Batch(STACK).account.bucket}"), repro("status")["runs"][0]
    assert f"reports/backlogs/{run}/index.html" in done["url"]
    page = store.get(f"reports/backlogs/{run}/index.html").decode()
    keys = re.findall(r'href="http[^"]*?/(reports/runs/[^"?]+)', page)
    assert [key.rpartition("/")[2] for key in keys if store.get(key)] == ["index.html", "summary.md"] * 2


@pytest.mark.parametrize("command", QUESTIONS)
def test_each_question_is_answered_there_and_a_grid_is_an_array(aws, demo, project, repro, command):
    done = ask(repro, project.folder, command, "--to", SITE)
    assert f"reports/runs/{done['run']}/index.html" in done["url"]
    array = {"size": 2} if command == "grid" else None
    assert [job.get("arrayProperties") for job in aws.made("batch:SubmitJob")] == [None, array]


def test_an_array_is_stopped_through_its_parent(aws, project, repro):
    environments = json.loads(project.matrix.read_text())["environments"]
    claims = {"a": project.claim(across={"size": [1, 2]})}
    project.write(environments, one=project.scenario(claims, params={"environment": "cuda"}))
    run = repro("submit")["run"]
    dispatch(aws, run)
    assert [job["id"] for job in repro("status", run)["jobs"]] == [job.job_id for job in aws.jobs[1:]]
    repro("cancel", run)
    assert [job.stop for job in aws.jobs] == [True] * 3


def test_a_scheduled_backlog_meets_the_releases_of_its_night(aws, demo, project, repro, tmp_path, monkeypatch):
    (project.folder / "a.md").write_text(BROKEN)
    add = ["schedule", "add", "nightly", "--cron", "@daily", "--reports", "a.md", "--reports", "gone.md"]
    assert "no sandbox" in repro(*add, code=2)["error"]
    repro(*add, "--trust")
    (project.folder / "a.md").unlink()
    target = aws.client("scheduler").get_schedule(Name="nightly", GroupName=STACK)["Target"]
    *fire, _ = json.loads(target["Input"])["ContainerOverrides"]["Command"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", aws.role("CoordinatorRole"))
    assert main([*fire, "2027-03-01T00:00:00Z"]) == 0
    wheel(tmp_path / "demo/pypi", "demo", "1.5.0", files={"demo.py": "def broken(): pass"}, day="2024-09-01")
    assert main([*fire, "2027-03-02T00:00:00Z"]) == 0
    (message,) = aws.made("sns:Publish")
    assert "a.md/newest: reproduced -> not_reproduced. Since demo 1.5.0." in message["Message"]


def test_a_scheduled_grid_says_which_release_is_its_latest(aws, demo, project, repro):
    grid = {"across": {"demo": "1.3..latest"}, "shared": "python=3.11"}
    project.matrix.write_text(json.dumps({"version": 3, "scenarios": {"one": {"script": "cost.py", "grid": grid}}}))
    assert "the latest demo stays 1.4.0" in repro("schedule", "add", "x", "--cron", "@daily")["warnings"][1]
