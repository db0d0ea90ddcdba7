"""Split a plan into jobs. A claim is never cut, so its two sides always share a machine."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from repro.analysis.investigations import ClaimScope, investigation_of
from repro.analysis.requirements import gpus_needed
from repro.errors import BadInput
from repro.model.backends import LOCAL
from repro.model.base import digest
from repro.model.jobs import HARDWARE, Job, JobOptions, Submission
from repro.model.plan import Plan, PlannedClaim, PlannedScenario, cell_id
from repro.model.run import Obstacle

MOST_JOBS = 10_000
LARGEST_ARRAY = 1000
"""Slurm's MaxArraySize is 1001 unless a cluster raises it."""
LEAST_TIMEOUT = 60
MOST_ATTEMPTS = 10
LONGEST_DEADLINE = 13 * 24 * 3600
"""Fargate, which runs the coordinator on AWS, promises a job no more than 14 days."""
ROOM_FOR_THE_RUNNER = 2**30


@dataclass(frozen=True)
class _Needs:
    """Claims of one scenario that agree in all of this share a job."""

    across: str
    gpus: int
    inside: str | None = None
    obstacle: tuple[str, str] | None = None
    hardware: str | None = None


def split(plan: Plan, options: JobOptions, *, containers: bool) -> Submission:
    """`containers` says that jobs run in images on machines that see none of the user's files."""
    _check(options)
    if containers and (options.sbatch or options.publish):
        raise BadInput("--sbatch and --publish are for Slurm. On AWS, reports go to the stack's bucket.")
    if containers and options.backend != LOCAL.name:
        raise BadInput("--backend is for Slurm. On AWS, each job is already a container.")
    if not containers:
        # Slurm counts whole minutes, and the bound on GPU-hours must count what Slurm does.
        options = options.model_copy(update={"timeout": -(-options.timeout // 60) * 60})
        _check(options)
    parts, jobs, obstacles = [], [], []
    for scenario in plan.scenarios:
        groups: dict[_Needs, list[PlannedClaim]] = defaultdict(list)
        investigation = investigation_of(scenario)
        scopes = investigation.claims()
        for scope in scopes:
            for needs, placed in _place(scope.claim, _needs(plan, scenario, scope, options, containers), options):
                groups[needs].append(placed)
        if not investigation.builds_ahead:
            groups = _as_one_job(scenario, groups)
        family = scenario.family + sum(map(len, groups.values())) - len(scopes)
        for needs, claims in groups.items():
            name = _job_name(scenario.name, claims)
            own = {"claims": claims, "family": family} if investigation.builds_ahead else {}
            parts.append(scenario.model_copy(update={"part": name, **own}))
            if needs.obstacle:
                reason, remedy = needs.obstacle
                obstacles.append(Obstacle(scenario=scenario.name, part=name, reason=reason, remedy=remedy))
            else:
                jobs.append(_job(name, parts[-1], needs))
    if len(jobs) > MOST_JOBS:
        raise BadInput(f"This makes {len(jobs):,} jobs; the limit is {MOST_JOBS:,}.", "Submit fewer scenarios at once.")
    return Submission(
        plan=plan.model_copy(update={"scenarios": parts}),
        jobs=jobs,
        obstacles=obstacles,
        options=options,
    )


def _as_one_job(
    scenario: PlannedScenario, groups: dict[_Needs, list[PlannedClaim]]
) -> dict[_Needs, list[PlannedClaim]]:
    """A search chooses each step by the last, so it stays on one machine."""
    claims = [claim for group in groups.values() for claim in group]
    if any(HARDWARE in claim.across for claim in claims):
        raise BadInput(f"'{scenario.name}' is a search, which runs on one machine.", "Name one queue.")
    return {max(groups, key=lambda needs: (bool(needs.obstacle), needs.gpus)): claims}


def _locked_ahead(part: PlannedScenario) -> list[str]:
    """A search locks and fetches the others in its job, as it comes to them."""
    investigation = investigation_of(part)
    if investigation.builds_ahead:
        return investigation.environments()
    ends = [name for scope in investigation.claims() for name in scope.claim.environments]
    ends += part.upgrade.locked if part.upgrade else []
    ends += [part.verification.newest.environment] if part.verification and part.verification.newest else []
    return list(dict.fromkeys(ends)) if investigation.unobstructed([]) else []


def arrays(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    """The tasks of an array all get the same resources and image."""
    alike = defaultdict(list)
    for job in jobs:
        alike[job.hardware, job.gpus, job.memory, job.inside].append(job)
    for group in alike.values():
        for start in range(0, len(group), LARGEST_ARRAY):
            yield group[start : start + LARGEST_ARRAY]


def require_jobs(submission: Submission) -> None:
    if not submission.jobs:
        raise BadInput(f"No claim can run there. {submission.obstacles[0].reason}", submission.obstacles[0].remedy)


def _check(options: JobOptions) -> None:
    if options.timeout < LEAST_TIMEOUT:
        raise BadInput(f"--timeout must be at least {LEAST_TIMEOUT}s.")
    if not 1 <= options.attempts <= MOST_ATTEMPTS:
        raise BadInput(f"--attempts must be 1 to {MOST_ATTEMPTS}.")
    if options.deadline <= options.timeout:
        raise BadInput(
            f"The deadline ({options.deadline}s) must be longer than a job's timeout ({options.timeout}s).",
            "Give a longer --deadline: it also covers the wait for a machine.",
        )
    if options.deadline > LONGEST_DEADLINE:
        raise BadInput(f"--deadline must be at most {LONGEST_DEADLINE // 3600}h.")
    if options.public_base and not re.fullmatch(r"https?://[^\s?#]+", options.public_base):
        raise BadInput(f"--public-base: '{options.public_base}' is not like https://reports.example.org.")
    for name in (*options.gpu_hardware, *options.cpu_hardware):
        if not re.fullmatch(r"\w[\w.-]*(:\w[\w.-]*)?", name, re.ASCII):
            raise BadInput(f"'{name}' is not the name of a queue or a partition.")


def _needs(plan: Plan, scenario: PlannedScenario, scope: ClaimScope, options: JobOptions, containers: bool) -> _Needs:
    claim, specs = scope.claim, {name: plan.environments[name] for name in scope.environments}
    needs = _Needs(cell_id(claim.across), max(gpus_needed(claim, plan.environments), options.gpus))
    sources = [source for spec in specs.values() for source in spec.sources.values()]
    images = {image for spec in specs.values() for image in spec.named_images()}
    inside = min(images, default=None)
    unpinned = next((name for name, spec in specs.items() if not spec.pinned), None)
    if inside and not containers:
        reason = f"It needs the image {inside}, and a Slurm job pulls no images."
        remedy = "Pin it with python: and torch: alone, or name an interpreter: that the nodes can see."
    elif len(images) > 1 or (len(specs) > 1 and any(spec.image or spec.base for spec in specs.values())):
        reason = f"A Batch job has one image, and this claim needs {inside} beside another image or environment."
        remedy = "Pin both sides with python: and torch:, or use `repro run` on a machine with Docker."
    elif containers and unpinned:
        reason = f"The environment '{unpinned}' is a Python on your own machine, which a Batch job does not have."
        remedy = "Pin it with python: and torch:."
    elif containers and any(source.git.startswith(("/", "file:")) for source in sources):
        reason = "One of its sources is a repository on your own machine, which a Batch job cannot fetch."
        remedy = "Give git: an https:// address."
    elif containers and scenario.program.data:
        reason = "This scenario reads data: from your own machine, which is never sent to a Batch job."
        remedy = "Submit it to Slurm, or list small inputs under files:."
    else:
        return replace(needs, inside=inside)
    return replace(needs, obstacle=(reason, remedy))


def _place(claim: PlannedClaim, needs: _Needs, options: JobOptions) -> Iterator[tuple[_Needs, PlannedClaim]]:
    """The claim once for each queue that it goes to."""
    queues = list(dict.fromkeys(options.gpu_hardware if needs.gpus else options.cpu_hardware))
    if len(queues) < 2:
        yield replace(needs, hardware=queues[0] if queues else None), claim
        return
    if HARDWARE in claim.across:
        raise BadInput(
            f"The claim '{claim.name}' has a factor named '{HARDWARE}', which is the name of the axis of queues.",
            "Rename the factor, or name one queue.",
        )
    for queue in queues:
        yield replace(needs, hardware=queue), claim.model_copy(update={"across": claim.across | {HARDWARE: queue}})


def _job_name(scenario: str, claims: list[PlannedClaim]) -> str:
    """Readable, the same from night to night, and fit for Batch, Slurm and a path."""
    words = "-".join([scenario, *map(str, claims[0].across.values())])
    slug = re.sub(r"[^A-Za-z0-9]+", "-", words)[:48].strip("-") or "job"
    return f"{slug}-{digest([scenario, [claim.id for claim in claims]])[:8]}"


def _job(name: str, part: PlannedScenario, needs: _Needs) -> Job:
    sizes = [part.limits.memory, *(claim.requires.memory for claim in part.all_claims)]
    memory = max(filter(None, sizes), default=None)
    return Job(
        name=name,
        scenario=part.name,
        across=part.all_claims[0].across,
        claims=[claim.name for claim in part.all_claims],
        environments=_locked_ahead(part),
        hardware=needs.hardware,
        gpus=needs.gpus,
        memory=memory and memory + ROOM_FOR_THE_RUNNER,
        inside=needs.inside,
    )
