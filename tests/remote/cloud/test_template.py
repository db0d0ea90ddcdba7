import gzip
import json
import tomllib
from pathlib import Path

import botocore.compat
import cfnlint.api
import moto
import pytest
from cfnlint.decode import cfn_yaml
from moto.ec2.models.instance_types import INSTANCE_TYPES

from repro.remote.cloud.aws import TEMPLATE
from repro.remote.cloud.aws.machines import SIZES

pytestmark = pytest.mark.aws
DOCUMENT = json.loads(json.dumps(cfn_yaml.loads(TEMPLATE.read_text())))
RESOURCES = DOCUMENT["Resources"]


def of_type(kind):
    return [resource["Properties"] for resource in RESOURCES.values() if resource["Type"] == f"AWS::{kind}"]


def test_the_printed_template_passes_cfn_lint(repro):
    text = repro("cloud", "template")["template"]
    assert cfnlint.api.lint(text) == []
    assert len(text.encode()) <= 51_200, "a larger one cannot be deployed without a bucket"


def test_no_machine_runs_while_no_job_does():
    computes = [environment["ComputeResources"] for environment in of_type("Batch::ComputeEnvironment")]
    assert [compute.get("MinvCpus", compute["Type"]) for compute in computes] == ["FARGATE", 0, 0, 0, 0]


def test_the_bucket_and_the_network_are_closed():
    assert list(RESOURCES["Bucket"]["Properties"]["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert "SecurityGroupIngress" not in RESOURCES["Firewall"]["Properties"]


def test_only_what_aws_cannot_confine_is_allowed_on_every_resource():
    policies = [
        *of_type("IAM::ManagedPolicy"),
        *(one for role in of_type("IAM::Role") for one in role.get("Policies", [])),
    ]
    grants = [
        (action, statement["Resource"])
        for policy in policies
        for statement in policy["PolicyDocument"]["Statement"]
        for action in ([statement["Action"]] if isinstance(statement["Action"], str) else statement["Action"])
    ]
    assert not [action for action, _ in grants if "*" in action]
    unconfined = {action.partition(":")[2] for action, resource in grants if resource == "*"}
    assert {action for action in unconfined if not action.startswith(("Describe", "List"))} == {
        "DiscoverPollEndpoint",
        "GetAuthorizationToken",
        "GetAWSDefaultServiceQuota",
        "GetServiceQuota",
    }


def holds(condition, values):
    if not isinstance(condition, dict):
        return condition
    ((function, argument),) = condition.items()
    if function == "Ref":
        return values.get(argument) or DOCUMENT["Parameters"][argument]["Default"]
    if function == "Condition":
        return holds(DOCUMENT["Conditions"][argument], values)
    parts = [holds(part, values) for part in argument]
    return {"Fn::Or": any(parts), "Fn::And": all(parts), "Fn::Not": not parts[0], "Fn::Equals": parts[0] == parts[-1]}[
        function
    ]


def instance_types(values):
    return {
        name
        for resource in RESOURCES.values()
        if "Condition" not in resource or holds({"Condition": resource["Condition"]}, values)
        for name in chosen(resource.get("Properties", {}).get("ComputeResources", {}).get("InstanceTypes", []), values)
    }


def chosen(value, values):
    if isinstance(value, list):
        return value
    condition, then, otherwise = value["Fn::If"]
    return then if holds({"Condition": condition}, values) else otherwise


def test_by_default_every_region_sells_the_stack_s_machines():
    data = Path(cfnlint.__file__).parent / "data/schemas/extensions/aws_ec2_instance/instancetype_enum.json"
    sold = {
        region: set(entry["enum"]) for region, entry in json.loads(data.read_text()).items() if region.count("-") > 1
    }
    # cfn-lint lists every machine for a region that an account must opt in to.
    offered = Path(moto.__file__).parent / "ec2/resources/instance_type_offerings/region"
    for path in offered.glob("*.json.gz"):
        sold[path.name.partition(".")[0]] &= {
            one["InstanceType"] for one in json.loads(gzip.decompress(path.read_bytes()))
        }
    assert "g5.xlarge" not in sold["us-west-1"] and "m6i.xlarge" not in sold["eu-south-2"]
    assert [region for region in sold if instance_types({"AWS::Region": region}) - sold[region]] == []
    assert "g5.xlarge" in instance_types({"AWS::Region": "us-east-1"})
    assert RESOURCES["Bucket"]["DeletionPolicy"] == "RetainExceptOnCreate"


def test_each_card_and_each_zone_is_a_choice():
    none = instance_types({"AWS::Region": "us-east-1", "T4": "false", "A10G": "false"})
    assert {name.partition(".")[0] for name in none} == {"m6i"}
    assert instance_types({"AWS::Region": "us-west-1", "A10G": "true", "A100": "true"}) == {
        name for name in SIZES if not name.startswith("m5.")
    }
    zones = [subnet["AvailabilityZone"]["Fn::If"][2] for subnet in of_type("EC2::Subnet")]
    assert zones == [{"Ref": "ZoneA"}, {"Ref": "ZoneB"}]


def test_the_sizes_of_the_machines_are_ec2_s():
    for name, size in SIZES.items():
        gpus = sum(card["Count"] for card in INSTANCE_TYPES[name].get("GpuInfo", {}).get("Gpus", []))
        assert size == (
            INSTANCE_TYPES[name]["VCpuInfo"]["DefaultVCpus"],
            INSTANCE_TYPES[name]["MemoryInfo"]["SizeInMiB"] * 2**20,
            gpus,
        )


def test_no_job_blocks_a_queue_for_ever():
    _, *queues = of_type("Batch::JobQueue")
    for queue in queues:
        assert {limit["Reason"] for limit in queue["JobStateTimeLimitActions"]} == {
            "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT",
            "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE",
            "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY",
        }


def test_the_topic_and_the_webhooks_hear_of_a_run_that_cannot_say_so_itself():
    both = [{"Ref": "Topic"}, {"Fn::GetAtt": ["Relay", "Arn"]}]
    (alarm,) = of_type("CloudWatch::Alarm")
    assert (alarm["MetricName"], alarm["AlarmActions"]) == ("InvocationDroppedCount", both)
    assert [[target["Arn"] for target in rule["Targets"]] for rule in of_type("Events::Rule")] == [both, both]
    callers = {permission["SourceArn"]["Fn::GetAtt"][0] for permission in of_type("Lambda::Permission")}
    assert callers == {"CoordinatorLost", "CoordinatorBlocked", "FiringDropped"}


def test_credentials_from_aws_login_have_what_they_need():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert any(need.startswith("boto3[crt]") for need in project["dependencies"])
    assert botocore.compat.EC is not None


def test_the_manual_names_the_quotas_of_both_markets():
    manual = (Path(__file__).parents[3] / "docs/cloud.md").read_text()
    assert "All G and VT Spot Instance Requests" in manual
    assert "Running On-Demand G and VT instances" in manual
