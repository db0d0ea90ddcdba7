"""Hiding secrets as a run is stored. The shell that publishes it later may no longer know them."""

from collections.abc import Iterable, Mapping

from repro.model.base import R
from repro.model.plan import Plan
from repro.model.run import Trial
from repro.privacy.contents import Withheld, check_untouched, is_text, scrub_bytes
from repro.privacy.scrub import SHORTEST_SECRET, Literals, scrub_record, texts_in
from repro.privacy.secrets import secrets_among, secrets_in


class RunSecrets:
    """The secrets of this shell and of a plan. Paths and other variables stay, since the user needs them here."""

    def __init__(self, plan: Plan, variables: Mapping[str, str]) -> None:
        document = plan.model_dump(mode="json")
        self._planned = set(texts_in(document | {"command": ""}))
        # A verdict may rest on these words, so a password that is one of them cannot be hidden.
        claims = [claim for scenario in plan.scenarios for claim in scenario.all_claims]
        matched = " ".join(claim.fails_with.model_dump_json() for claim in claims if claim.fails_with)
        self._of_shell = list(secrets_among(variables, " ".join(self._planned)))
        self.of_plan = list(secrets_in(document))
        self._known = [pair for pair in [*self._of_shell, *self.of_plan] if pair[1] not in matched]
        self._all, self._long = Literals(), Literals()
        for name, value in self._known:
            self._all.add_secret(name, value)
            if len(value) >= SHORTEST_SECRET:
                self._long.add_secret(name, value)

    def command(self, command: str) -> str:
        return self._long.replace(command)

    def written_into(self, scripts: Iterable[bytes]) -> list[tuple[str, str]]:
        """The shell's secrets that the plan or a script spells out, as after `--param key=$API_KEY`.

        Those must stay for the run to resume, so publishing has to be told of them.
        """
        written = [*self._planned, *(script.decode(errors="surrogateescape") for script in scripts)]
        long = [pair for pair in self._of_shell if len(pair[1]) >= SHORTEST_SECRET]
        return [(name, value) for name, value in long if any(value in text for text in written)]

    def record(self, record: R) -> R:
        """What the plan itself states stays, so that a trial still belongs to its cell."""
        if not self._known:
            return record
        return scrub_record(record, lambda text, key: text if text in self._planned else self._all.replace(text))

    def trial(self, trial: Trial, log: bytes, artifacts: Mapping[str, bytes]) -> tuple[Trial, bytes, dict[str, bytes]]:
        """An artifact that is not text would break if it were changed. It is kept whole, and marked as private."""
        if not self._known:
            return trial, log, dict(artifacts)
        files, private = {}, set(trial.private_artifacts)
        for path, content in artifacts.items():
            name = self._long.replace(path)
            if is_text(content):
                files[name] = scrub_bytes(content, self._all.replace)
                continue
            files[name] = content
            try:
                check_untouched(content, self._long.replace, None)
            except Withheld:
                private.add(name)
        hidden = self.record(trial).model_copy(update={"private_artifacts": sorted(private), "ran_on": trial.ran_on})
        return hidden, scrub_bytes(log, self._all.replace), files
