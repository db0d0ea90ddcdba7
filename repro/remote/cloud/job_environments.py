"""Environments for jobs: locked once for the whole run, with their packages stored under their hashes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from repro.analysis.investigations import investigation_of
from repro.environments.building.models import fetch_models
from repro.environments.locking.locks import current_lock, hold_still, obtain_lock
from repro.environments.projects import git
from repro.environments.store import downloads
from repro.errors import Unavailable
from repro.model.backends import BACKENDS
from repro.model.environment import HOST, HOST_SPEC, EnvironmentSpec
from repro.model.jobs import Job, Submission, Supplied
from repro.model.lock import Lock
from repro.model.plan import PlannedClaim
from repro.model.run import Obstacle
from repro.progress import Progress
from repro.remote.cloud.culprits import keep_previous
from repro.remote.cloud.run_storage import RunStorage
from repro.remote.cloud.site import Inputs
from repro.remote.cloud.split import arrays
from repro.remote.cloud.storage import Storage
from repro.scratch import scratch_folder

PACKAGES = "environments/"
TRANSFERS = 6


def wanted(submission: Submission) -> dict[str, EnvironmentSpec]:
    """The environments that some job runs in, and that have something to lock."""
    specs = {name: submission.plan.environments[name] for job in submission.jobs for name in job.environments}
    return {name: spec for name, spec in specs.items() if spec.pinned or spec.sources}


def in_container(submission: Submission) -> bool:
    """Whether jobs start containers, and so need the packages of a container's root too."""
    return BACKENDS[submission.options.backend].sandbox


def from_inside(spec: EnvironmentSpec) -> EnvironmentSpec:
    """An environment as a job sees it that already runs in its image. Its lock says the rest."""
    sources = {
        name: source.model_copy(update={"build": source.build.model_copy(update={"image": None})})
        for name, source in spec.sources.items()
    }
    interpreter = HOST if spec.image else spec.interpreter
    return spec.model_copy(update={"image": None, "base": None, "interpreter": interpreter, "sources": sources})


def lock_pinned(submission: Submission, folder: Path | None, progress: Progress) -> None:
    """Lock now all that does not float, so that it holds still from one scheduled run to the next."""
    for name, spec in wanted(submission).items():
        if not spec.floats:
            try:
                obtain_lock(name, spec, folder, progress)
            except Unavailable as error:
                progress.note(f"{name} cannot be locked now, so each run will try: {error.reason}")


def send_locks(run_storage: RunStorage, submission: Submission, inputs: Inputs, progress: Progress) -> None:
    """Store the plan's locks and the current committed ones, with any of their packages that only this machine has."""
    for name, spec in wanted(submission).items():
        if lock := inputs.chosen.get(name) or current_lock(name, spec, inputs.locks):
            run_storage.keep_lock(name, lock)
            local = [package for package in downloads.locked_files(lock) if downloads.local_path(package.url)]
            _store_packages(run_storage.storage, local, progress)


def keep_local_packages(schedule: RunStorage, progress: Progress) -> None:
    """What is under PACKAGES expires, and no registry has a local file. So a schedule keeps its own copy of each."""
    every = (package for lock in schedule.locks().values() for package in downloads.locked_files(lock))
    local = [package for package in every if downloads.local_path(package.url)]
    for package, path in zip(local, downloads.fetch(local, progress), strict=True):
        schedule.storage.put(f"{schedule.prefix}packages/{package.sha256}", path)


def restore_local_packages(schedule: RunStorage) -> None:
    """Written even if they are there, so that none expires during the run."""
    with scratch_folder() as scratch:
        for key in schedule.storage.list(f"{schedule.prefix}packages/"):
            if schedule.storage.download(key, scratch / "package"):
                schedule.storage.put(PACKAGES + key.rpartition("/")[2], scratch / "package")


def supply(run_storage: RunStorage, submission: Submission, folder: Path | None, progress: Progress) -> None:
    """Lock what has no lock yet, store the packages, and record the environments that are unavailable."""
    if run_storage.read(Supplied):
        return
    keep_previous(run_storage, submission)
    locks = run_storage.locks()
    obstacles = [obstacle for obstacle in submission.obstacles if obstacle.environment]
    for name, spec in wanted(submission).items():
        if any(obstacle.environment == name for obstacle in obstacles):
            continue
        try:
            lock = locks.get(name) or _lock(submission, name, spec, folder, progress)
            run_storage.keep_lock(name, lock)
            files = downloads.locked_files(lock, image=in_container(submission))
            _store_packages(run_storage.storage, files, progress)
            for source in lock.sources:  # Jobs fetch these themselves, but none should start only to find one gone.
                if not source.archive:
                    git.resolve_commit(source.source.git, source.commit)
        except Unavailable as error:
            progress.note(f"{name} is unavailable: {error.reason}")
            obstacles.append(Obstacle(environment=name, reason=f"{name}: {error.reason}", remedy=error.remedy))
    run_storage.write(Supplied(obstacles=obstacles))


def with_cached_models(submission: Submission, progress: Progress) -> Submission:
    """Fetch the models into a cache that the jobs share, and give every job the same commit of each."""
    fetched = cache(lambda *models: fetch_models(models, progress))
    parts = []
    for part in submission.plan.scenarios:
        try:
            program = part.program.model_copy(update={"models": fetched(*part.program.models)})
        except Unavailable as error:
            progress.note(f"{error.reason} The job {part.part} will try again.")
            program = part.program
        parts.append(part.model_copy(update={"program": program}))
    return submission.model_copy(update={"plan": submission.plan.model_copy(update={"scenarios": parts})})


def runnable(submission: Submission, job: Job, obstacles: Sequence[Obstacle]) -> list[PlannedClaim]:
    """The job's claims whose environments are all available. A job with none is not started.

    A search decides for itself what it can do without.
    """
    investigation = investigation_of(submission.part(job))
    missing = {obstacle.environment for obstacle in obstacles if investigation.builds_ahead}
    return [scope.claim for scope in investigation.claims() if missing.isdisjoint(scope.environments)]


def arrays_to_start(run_storage: RunStorage, submission: Submission) -> list[list[Job]]:
    """Once the run is supplied, this is the same for whoever asks."""
    obstacles = run_storage.missing()
    return list(arrays(job for job in submission.jobs if runnable(submission, job, obstacles)))


def unpack(storage: Storage, lock: Lock, progress: Progress, *, image: bool = False) -> None:
    """Fill this machine's cache. The installer checks each hash, and asks the registry for whatever is not here."""
    files = downloads.locked_files(lock, image=image)
    absent = [package for package in files if not downloads.download_path(package.sha256).exists()]
    with (
        progress.task(f"Unpacking {len(absent)} packages", len(absent)) as advance,
        ThreadPoolExecutor(TRANSFERS) as pool,
    ):
        for _ in pool.map(
            lambda one: storage.download(PACKAGES + one.sha256, downloads.download_path(one.sha256)), absent
        ):
            advance(1)


def _lock(submission: Submission, name: str, spec: EnvironmentSpec, folder: Path | None, progress: Progress) -> Lock:
    if not spec.named_images():
        return obtain_lock(name, spec, folder, progress)
    # There is no Docker here to ask for an image's digest, but the submitter pinned it.
    pinned = {image: submission.images[image].digest for image in spec.named_images()}
    return hold_still(spec, Lock(spec=HOST_SPEC, images=pinned), progress)


def _store_packages(storage: Storage, packages: Sequence[downloads.Package], progress: Progress) -> None:
    there = storage.list(PACKAGES) if packages else {}
    downloads.fetch(
        [package for package in packages if PACKAGES + package.sha256 not in there],
        progress,
        then=lambda package: storage.put(PACKAGES + package.sha256, downloads.download_path(package.sha256)),
    )
