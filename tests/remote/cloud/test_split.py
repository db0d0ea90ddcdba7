import pytest

from repro import submit
from repro.errors import BadInput

ENVIRONMENTS = {
    "cpu": {"python": "3.11"},
    "cuda": {"python": "3.10", "torch": "2.1.0", "cuda": "11.8"},
    "vendor": {"image": "registry.example/pytorch:22.09"},
    "mine": {"interpreter": "/opt/venv/bin/python"},
}


def test_a_job_for_each_scenario_and_combination(project):
    across = {"batch": [8, 64]}
    claims = {"a": project.claim(across=across), "b": project.claim(across=across, margin="50%"), "c": project.claim()}
    submission = project.write(one=project.scenario(claims), two=project.scenario()).submission()
    assert [(job.scenario, job.across, job.claims) for job in submission.jobs] == [
        ("one", {"batch": 8}, ["a", "b"]),
        ("one", {"batch": 64}, ["a", "b"]),
        ("one", {}, ["c"]),
        ("two", {}, ["dearer"]),
    ]
    assert [part.part for part in submission.plan.scenarios] == [job.name for job in submission.jobs]
    assert [part.family for part in submission.plan.scenarios] == [5, 5, 5, 1]
    assert submission.jobs == project.submission().jobs


def test_hardware_is_an_axis_for_the_claims_that_need_it(project):
    claim = project.claim(across={"environment": ["cpu", "cuda"]})
    submission = project.write(ENVIRONMENTS, one=project.scenario({"a": claim})).submission(
        gpu_hardware=["t4", "a10g", "t4"]
    )
    assert [(job.hardware, job.gpus, job.across) for job in submission.jobs] == [
        (None, 0, {"environment": "cpu"}),
        ("t4", 1, {"environment": "cuda", "hardware": "t4"}),
        ("a10g", 1, {"environment": "cuda", "hardware": "a10g"}),
    ]
    assert {part.family for part in submission.plan.scenarios} == {3}
    assert not any("hardware" in part.claims[0].candidate for part in submission.plan.scenarios)


def test_a_factor_named_hardware_is_not_overwritten(project):
    project.write(one=project.scenario({"a": project.claim(across={"hardware": ["x", "y"]})}))
    with pytest.raises(BadInput, match="factor named 'hardware'"):
        project.submission(cpu_hardware=["p", "q"])


def test_names_stay_apart_when_their_readable_parts_agree(project):
    values = ["é", "è", "a b", "a-b", "x" * 200, "x" * 201, 1, "1"]
    jobs = project.write(one=project.scenario({"a": project.claim(across={"v": values})})).submission().jobs
    assert len({job.name for job in jobs}) == len(values)
    assert all(job.name.isascii() and len(job.name) < 60 for job in jobs)


def test_a_dry_run_bounds_the_gpu_hours_and_needs_no_site(project, repro):
    claims = {"pair": project.claim(requires={"gpus": 2}), "single": project.claim(), "none": project.claim()}
    claims["none"]["params"] = {"environment": "cpu"}
    project.write(ENVIRONMENTS, one=project.scenario(claims, params={"environment": "cuda"}))
    shown = repro("submit", "--dry-run", "--gpu-queue", "t4, a10g", "--timeout", "30m", "--attempts", "2")
    assert sorted(job["gpus"] for job in shown["jobs"]) == [0, 1, 1, 2, 2]
    assert shown["gpu_hours"] == 6


def test_slurm_s_bound_counts_whole_minutes(project):
    assert project.write(one=project.scenario()).submission(timeout=61, attempts=1, gpus=1).gpu_hours == 2 / 60


def test_an_image_runs_only_as_its_job_s_one_environment(project):
    claims = {
        "alone": project.claim(params={"environment": "vendor"}),
        "plain": project.claim(params={"environment": "cpu"}),
        "mixed": project.claim(baseline={"environment": "cpu"}, candidate={"environment": "vendor"}),
    }
    submission = project.write(ENVIRONMENTS, one=project.scenario(claims)).submission(containers=True)
    assert [(job.claims, job.inside) for job in submission.jobs] == [
        (["alone"], ENVIRONMENTS["vendor"]["image"]),
        (["plain"], None),
    ]
    (obstacle,) = submission.obstacles
    assert "one image" in obstacle.reason
    assert [
        claim.name for part in submission.plan.scenarios if part.part == obstacle.part for claim in part.claims
    ] == ["mixed"]
    assert [job.claims for job in project.submission(containers=False).jobs] == [["plain"]]


def test_two_commits_that_are_built_in_one_image_share_a_job_inside_it(project):
    def built(commit, image):
        source = {"git": "https://git.example/ext", "commit": commit, "build": {"image": image}}
        return {"python": "3.11", "sources": {"ext": source}}

    environments = {"old": built("a1", "nvcc:11"), "new": built("b2", "nvcc:11"), "other": built("b2", "nvcc:12")}
    claims = {
        name: project.claim(baseline={"environment": "old"}, candidate={"environment": name})
        for name in ("new", "other")
    }
    submission = project.write(environments, one=project.scenario(claims)).submission(containers=True)
    assert [(job.environments, job.inside) for job in submission.jobs] == [(["old", "new"], "nvcc:11")]
    assert "one image" in submission.obstacles[0].reason


def test_what_lies_on_the_user_s_machine_runs_on_slurm_and_not_on_batch(project):
    project.write(
        ENVIRONMENTS,
        host=project.scenario(),
        mine=project.scenario(params={"environment": "mine"}),
        data=project.scenario(params={"environment": "cpu"}, data={"corpus": str(project.folder)}),
    )
    assert len(project.submission(containers=False).jobs) == 3
    on_batch = project.submission(containers=True)
    assert not on_batch.jobs
    assert ["your own machine" in obstacle.reason for obstacle in on_batch.obstacles] == [True] * 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--timeout", "59s"], "at least 60s"),
        (["--timeout", "soon"], "--timeout: 'soon' is not like"),
        (["--attempts", "11"], "1 to 10"),
        (["--deadline", "1h"], "longer than a job's timeout"),
        (["--deadline", "400h"], "at most 312h"),
        (["--memory", "0"], "above 0"),
        (["--gpu-queue", "t4,"], "not the name of a queue"),
        (["--to", "azure:x"], "names no place"),
        (["--sbatch=--account=lab"], "are for Slurm"),
        (["--public-base", "reports.example.org"], "is not like https://"),
    ],
)
def test_bad_terms_are_refused(project, repro, arguments, cause):
    project.write(one=project.scenario())
    assert cause in repro("submit", "--dry-run", *arguments, code=2)["error"]


def test_nothing_is_submitted_without_a_site(project, repro):
    project.write(one=project.scenario())
    assert "--to" in repro("submit", code=2)["remedy"]


def test_from_python_the_keywords_are_the_flags(project):
    project.write(one=project.scenario())
    planned = submit("one", to="slurm:shared", cpu_queue="a,b", timeout=90, memory="2GiB", dry_run=True)
    options = planned.submission.options
    assert (planned.run, options.cpu_hardware, options.timeout, options.memory) == (None, ["a", "b"], 120, 2 * 2**30)
    assert planned.submission.plan.command.startswith("repro submit one --to slurm:shared --cpu-queue a,b --timeout 90")
    assert "2 jobs" in planned._repr_html_()
    for wrong, cause in (({"timout": 90}, "'timeout'"), ({"cpus": 0}, "--cpus"), ({"backend": "docker"}, "backend")):
        with pytest.raises(BadInput, match=cause):
            submit(dry_run=True, **wrong)
