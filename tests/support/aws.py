"""An emulated AWS: moto, with the product's own template deployed, behind a stricter front.

moto checks neither limits nor roles. The front holds every request to AWS's documented limits, and every request from
a container to the policies of that container's role.
"""

import io
import json
import logging
import re
import uuid
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl

import boto3
import pytest
from cfnlint.decode import cfn_yaml
from moto import settings
from moto.batch.models import Job, batch_backends
from moto.core.model_instances import reset_model_data
from moto.iam.models import iam_backends
from moto.moto_api._internal import moto_api_backend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.s3.models import s3_backends
from moto.scheduler.models import scheduler_backends
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from repro.remote.cloud.aws import TEMPLATE
from tests.support.webhook import serving

STACK, REGION, ACCOUNT = "lab", "us-east-1", "123456789012"
SITE = f"aws:{STACK}"
PERSON = "person"
"""The access key of whoever submits, who has the stack's UserPolicies and nothing else."""


@dataclass
class Call:
    key: str
    action: str
    resources: list
    context: dict
    body: dict


def breaches(call):
    """AWS's documented limits, written apart from the product's own checks."""
    body, size = call.body, len(json.dumps(call.body))
    name, retries = r"[A-Za-z0-9][\w-]{0,127}", body.get("retryStrategy", {})
    rules = retries.get("evaluateOnExit", [])
    patterns = [value for rule in rules for key, value in rule.items() if key != "action"]
    checks = {
        "batch:submitjob": lambda: {
            "name": re.fullmatch(name, body["jobName"]),
            "payload": size <= 30 * 1024,
            "overrides": len(json.dumps(body["containerOverrides"])) <= 8192,
            "timeout": body["timeout"]["attemptDurationSeconds"] >= 60,
            "retries": 1 <= retries["attempts"] <= 10 and len(rules) <= 5,
            "patterns": all(re.fullmatch(r"[A-Za-z0-9.:\s]{0,511}\*?", pattern) for pattern in patterns),
            "array": 2 <= body.get("arrayProperties", {}).get("size", 2) <= 10_000,
            "no dependencies": "dependsOn" not in body,
        },
        "batch:registerjobdefinition": lambda: {
            "name": re.fullmatch(name, body["jobDefinitionName"]),
            "size": size <= 24 * 1024,
            "image": re.fullmatch(r"[\w:./#@-]{1,255}", body["containerProperties"]["image"]),
        },
        "batch:describejobs": lambda: {"ids": 1 <= len(body["jobs"]) <= 100},
        "iam:createrole": lambda: {"name": re.fullmatch(r"[\w+=,.@-]{1,64}", body["RoleName"])},
        "iam:putrolepolicy": lambda: {"size": len(body["PolicyDocument"]) <= 10_240},
        "sns:publish": lambda: {"subject": re.fullmatch(r"[^\n]{1,99}", body["Subject"])},
        "scheduler:createschedule": lambda: {
            "six fields": re.fullmatch(r"cron\((\S+ ){5}\S+\)", body["ScheduleExpression"]),
            "one day field": body["ScheduleExpression"].count("?") == 1,
        },
    }
    return [f"{call.action}: {limit}" for limit, kept in checks.get(call.action, dict)().items() if not kept]


def read_call(request, data):
    signed = re.search(r"Credential=([^/]+)/\d+/[^/]+/([^/]+)/", request.headers.get("Authorization", ""))
    key, service = signed.groups() if signed else ("", "")
    arn = f"arn:aws:{service}:{REGION}:{ACCOUNT}"
    action, resources, context, body = "", ["*"], {}, {}
    if service == "s3":
        verbs = {"GET": "GetObject", "HEAD": "GetObject", "PUT": "PutObject", "DELETE": "DeleteObject"}
        action = "ListBucket" if "list-type" in request.args else verbs.get(request.method, "")
        resources, context = [f"arn:aws:s3:::{request.path[1:]}"], {"s3:prefix": request.args.get("prefix")}
    elif service == "batch":
        action, body = request.path.split("/")[2], json.loads(data or "{}")
        context = {"aws:RequestTag/repro": body.get("tags", {}).get("repro"), "aws:ResourceTag/repro": STACK}
        if ":" in body.get("jobId", ""):  # The jobs of an array have no tags.
            del context["aws:ResourceTag/repro"]
        if action == "submitjob":
            resources = [f"{arn}:job-queue/{body['jobQueue']}", body["jobDefinition"], f"{arn}:job/new"]
        elif action == "registerjobdefinition":
            resources = [f"{arn}:job-definition/{body['jobDefinitionName']}"]
        elif action in ("deregisterjobdefinition", "terminatejob"):
            resources = [body.get("jobDefinition") or f"{arn}:job/{body['jobId']}"]
    elif request.path.startswith("/schedules"):
        verbs = {"GET": "GetSchedule", "POST": "CreateSchedule", "PUT": "UpdateSchedule", "DELETE": "DeleteSchedule"}
        name, body = request.path.removeprefix("/schedules").strip("/"), json.loads(data or "{}")
        action = verbs[request.method] if name else "ListSchedules"
        resources = [f"{arn}:schedule/{body.get('GroupName') or request.args.get('groupName')}/{name}"]
    elif service in ("ecr", "servicequotas"):
        body = json.loads(data or "{}")
        action = request.headers["X-Amz-Target"].rpartition(".")[2]
    elif service in ("iam", "sns", "cloudformation", "ec2", "sts"):
        body = dict(parse_qsl(data.decode()))
        action, context = body["Action"], {"iam:PermissionsBoundary": body.get("PermissionsBoundary")}
        role, stack = f"arn:aws:iam::{ACCOUNT}:role/{body.get('RoleName')}", f"{arn}:stack/{body.get('StackName')}/id"
        resources = [
            {"iam": body.get("PolicySourceArn", role), "sns": body.get("TopicArn"), "cloudformation": stack}.get(
                service, "*"
            )
        ]
    return Call(key, f"{service}:{action}".lower(), resources, context, body)


def allows(documents, action, resource, context):
    def matches(patterns, value):
        patterns = [patterns] if isinstance(patterns, str) else patterns
        return value is not None and any(fnmatchcase(value, pattern) for pattern in patterns)

    return any(
        matches(json.loads(json.dumps(statement["Action"]).lower()), action.lower())
        and matches(statement["Resource"], resource)
        and all(
            matches(wanted, context.get(name))
            for test in statement.get("Condition", {}).values()
            for name, wanted in test.items()
        )
        for document in documents
        for statement in document["Statement"]
    )


class Emulator:
    def __init__(self, host):
        self.calls, self.complaints = [], []
        self.fault = lambda call, answer: answer()
        """Stands between a call and moto's answer to it."""
        self._moto = DomainDispatcherApplication(create_backend_app)
        self.server = make_server(host, 0, self._front, threaded=True)
        self.endpoint = f"http://{host}:{self.server.port}"

    def variables(self, key):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": "not-a-real-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self, service, key="administrator"):
        return boto3.Session(key, "not-a-real-secret", region_name=REGION).client(service, endpoint_url=self.endpoint)

    def made(self, action):
        return [call.body for call in self.calls if call.action == action.lower()]

    def deploy(self, repository, parameters):
        """The shipped template, but for what moto cannot make. Images go to `repository`, never to ECR's address."""
        template = json.loads(json.dumps(cfn_yaml.loads(TEMPLATE.read_text())))
        resources = template["Resources"]
        for name, resource in list(resources.items()):
            if re.search("Scheduler|Events|TopicPolicy|BucketPolicy|CloudFront|CloudWatch|Lambda", resource["Type"]):
                del resources[name]
            resource.get("Properties", {}).pop("JobStateTimeLimitActions", None)
        template["Outputs"]["Relay"]["Value"] = "relay"
        for name, value in parameters.items():
            template["Parameters"][name]["Default"] = value
        for resource in resources.values():
            if resource["Type"] == "AWS::Batch::ComputeEnvironment":
                resource["Properties"]["ServiceRole"] = {"Fn::GetAtt": ["MachineRole", "Arn"]}
        resources["Repository"]["Properties"]["RepositoryName"] = repository.partition("/")[2]
        template["Outputs"]["Repository"]["Value"] = repository
        body = json.dumps(template).replace(
            '{"Ref": "AWS::StackId"}', f'"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{STACK}/id"'
        )
        # CloudFormation documents that a log group's ARN ends in ":*". moto's does not.
        body = body.replace(
            '{"Fn::GetAtt": ["Logs", "Arn"]}', '{"Fn::Join": ["", [{"Fn::GetAtt": ["Logs", "Arn"]}, ":*"]]}'
        )
        stacks = self.client("cloudformation")
        stacks.create_stack(StackName=STACK, TemplateBody=body, Capabilities=["CAPABILITY_IAM"])
        self.client("scheduler").create_schedule_group(Name=STACK)
        outputs = stacks.describe_stacks(StackName=STACK)["Stacks"][0]["Outputs"]
        self.outputs = {output["OutputKey"]: output["OutputValue"] for output in outputs}
        self._attached = {
            PERSON: self.outputs["UserPolicies"].split(),
            self.role("CoordinatorRole"): self.outputs["UserPolicies"].split()[:1],
        }

    def reset(self):
        """Back to the stack as it was deployed, which is far quicker than deploying it again."""
        batch = batch_backends[ACCOUNT][REGION]
        bucket = s3_backends[ACCOUNT]["aws"].get_bucket(self.outputs["Bucket"])
        schedules = scheduler_backends[ACCOUNT][REGION].get_schedule_group(STACK).schedules
        for made in (
            self.calls,
            self.complaints,
            self.jobs,
            batch._jobs,
            batch._job_definitions,
            bucket.keys,
            schedules,
        ):
            made.clear()
        roles = iam_backends[ACCOUNT]["aws"].roles
        for key in [key for key, role in roles.items() if role.name.startswith("repro-run-")]:
            del roles[key]
        self.fault = lambda call, answer: answer()

    def role(self, output):
        return self.outputs[output].rpartition("/")[2]

    def permits(self, call):
        iam = iam_backends[ACCOUNT]["aws"]

        def managed(arn):
            return json.loads(iam.get_policy(arn).versions[-1].document)

        role = next((role for role in iam.get_roles() if role.name == call.key), None)
        inline = (
            [json.loads(text) if isinstance(text, str) else text for text in role.policies.values()] if role else []
        )
        layers = [[*inline, *map(managed, self._attached.get(call.key, []))]]
        if role and role.permissions_boundary_arn:
            layers.append([managed(role.permissions_boundary_arn)])
        context = call.context
        if call.action == "iam:putrolepolicy" and call.body:
            context = {"iam:PermissionsBoundary": iam.get_role(call.body["RoleName"]).permissions_boundary_arn}
        needs = [(call.action, resource) for resource in call.resources]
        passed = {**call.body.get("containerProperties", {}), **call.body.get("Target", {})}
        needs += [("iam:PassRole", arn) for name, arn in passed.items() if name.endswith("RoleArn")]
        return all(allows(layer, action, resource, context) for layer in layers for action, resource in needs)

    def _front(self, environ, start_response):
        request = Request(environ)
        data = request.get_data()
        environ["wsgi.input"] = io.BytesIO(data)
        call = read_call(request, data)
        self.calls.append(call)
        self.complaints += breaches(call)
        if call.key not in ("", "administrator") and call.action != "sts:getcalleridentity" and not self.permits(call):
            self.complaints.append(f"{call.key} may not {call.action} on {call.resources}")
            return refusal(403, "AccessDenied")(environ, start_response)
        return self.fault(call, lambda: Response.from_app(self._moto, environ, buffered=True))(environ, start_response)


def reply(document):
    return Response(json.dumps(document), 200, content_type="application/json")


def refusal(status, code):
    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status, {"x-amzn-errortype": code})


@contextmanager
def emulated(repository, host="127.0.0.1", network=None, **parameters):
    """With a Docker network, jobs run in containers on it. Without one they stay SUBMITTED, for a test to run."""
    aws, jobs = Emulator(host), []
    start, terminate, container_property = Job.start, Job.terminate, Job._get_container_property

    def as_the_ecs_agent(job, name, default):
        value = container_property(job, name, default)
        if name != "environment":
            return value
        role = job.job_definition.container_properties["jobRoleArn"].rpartition("/")[2]
        index = {"AWS_BATCH_JOB_ARRAY_INDEX": str(job.array_properties["index"])} if ":" in job.job_id else {}
        return [*value, *({"name": name, "value": text} for name, text in (aws.variables(role) | index).items())]

    def with_its_array(job, reason):
        for one in (job, *(job._child_jobs or [])):
            terminate(one, reason)

    def begin(job):
        jobs.append(job)
        if network:
            start(job)

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(), serving(aws.server):
        warnings.simplefilter("ignore")
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        patch.setattr(Job, "start", begin)
        patch.setattr(Job, "terminate", with_its_array)
        patch.setattr(Job, "_get_container_property", as_the_ecs_agent)
        patch.setattr(settings, "moto_server_host", lambda: f"http://{host}")
        patch.setattr(settings, "moto_network_name", lambda: network)
        patch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
        for name, value in (aws.variables(PERSON) | {"AWS_DEFAULT_REGION": REGION}).items():
            patch.setenv(name, value)
        aws.jobs = jobs
        try:
            aws.deploy(repository, parameters)
            yield aws
        finally:
            for job in jobs:
                job.terminate("the test is over")
            for job in filter(Job.is_alive, jobs):
                job.join(60)
            moto_api_backend.reset()
            reset_model_data()


@contextmanager
def closed_network(client):
    """A Docker network with no way out: its containers reach the test's servers on its gateway, and nothing else."""
    network = client.networks.create(f"repro-test-{uuid.uuid4().hex[:8]}", internal=True)
    try:
        network.reload()
        yield network.name, network.attrs["IPAM"]["Config"][0]["Gateway"]
    finally:
        network.remove()
