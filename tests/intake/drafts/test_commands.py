import io
import json
import random
import shutil
from pathlib import Path

import pytest

from repro.cli.main import main
from repro.intake.bug_reports.sources import LARGEST_REPORT
from repro.matrix.load import load_matrix
from repro.planning.matrices import plan_matrix
from tests.support.intake import ALERT, FIXTURES, FUSED_ADAM

REPORTS = [*sorted((FIXTURES / "env-blocks").glob("*.txt")), FIXTURES / "fused_adam_report.txt"]


@pytest.fixture
def repro(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("report.txt").write_text(FUSED_ADAM)
    Path("alert.txt").write_text(ALERT)

    def run(*argv, code=0):
        assert main([*map(str, argv), "--json"]) == code
        return json.loads(capsys.readouterr().out)

    return run


def claims(matrix):
    return [claim for scenario in plan_matrix(load_matrix(Path(matrix))).plan.scenarios for claim in scenario.claims]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("report", REPORTS, ids=lambda path: path.stem)
def test_plan_accepts_what_import_writes(repro, report):
    document = repro("import", report)
    assert document["written"]["matrix"] == "matrix.yaml"
    planned = claims("matrix.yaml")
    assert [claim.environments[0] for claim in planned] == ([offer["name"] for offer in document["offers"]] or ["host"])
    assert [bool(claim.stand_in) for claim in planned] == (
        [bool(offer["gaps"]) for offer in document["offers"]] or [True]
    )


def test_the_scenario_holds_the_reporters_set_up_and_code(repro):
    written = repro("import", "report.txt", "--name", "fused", "--url", "https://example.org/1")["written"]
    scenario = load_matrix(Path("matrix.yaml")).matrix.scenarios["fused"]
    assert (scenario.report, scenario.reported.driver) == ("https://example.org/1", "515.65.01")
    assert scenario.reported.packages == {"numpy": "1.21.5", "apex": "1d77111"}
    assert "\n  Optimizer = optimizers.FusedAdam\n" in Path(written["script"]).read_text()


@pytest.mark.slow
def test_a_skeleton_runs_none_of_the_reports_code_and_has_no_verdict(repro, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    Path("report.txt").write_text(f"```python\n{code}\n```\n```python\nfrom __future__ import annotations\n```")
    repro("import", "report.txt")
    [claim] = repro("run", "--backend", "local")["claims"]
    assert (claim["verdict"], "skeleton" in claim["reason"]) == ("not_run", True)
    assert not Path("ran").exists()


def test_triage_writes_a_page_and_claims_with_each_tag_as_a_factor(repro):
    document = repro("triage", "alert.txt")
    assert (document["rows"], document["slower"], document["faster"]) == (361, 265, 96)
    assert Path(document["written"]["page"]).read_text().count("<circle") == 361
    settings, *regressed = claims(document["written"]["matrix"])
    on = {"SGD": True, "momentum": 0.9, "pt2": True, "foreach": True}
    assert settings.candidate == on | {"environment": "host"}
    assert all(settings.baseline[factor] != value for factor, value in on.items())
    assert settings.stand_in
    assert (len(regressed), regressed[0].across) == (16, on)
    assert regressed[0].environments == ["alert-base", "alert-affected"]


def test_a_named_column_is_one_factor_whatever_it_is_called(repro):
    rows = [f"{'off' if n < 30 else 'x'},m{n},{12 if n < 30 or n % 3 == 0 else -12}" for n in range(120)]
    Path("a.csv").write_text("\n".join(["environment,model,change", *rows]))
    settings = claims(repro("triage", "a.csv")["written"]["matrix"])[0]
    assert (settings.baseline["environment_tag"], settings.candidate["environment_tag"]) == ("x", "off")


def test_no_finding_writes_no_claim(repro):
    Path("alert.txt").write_text("a, b: +12%")
    assert repro("triage", "alert.txt")["written"]["matrix"] is None
    assert not list(Path().rglob("*.yaml"))


@pytest.mark.parametrize("argv", [("import", "report.txt"), ("triage", "alert.txt")], ids=lambda argv: argv[0])
class TestTheUsersFiles:
    @pytest.mark.slow
    def test_are_never_changed_by_default(self, repro, argv):
        for _ in range(3):
            before = files()
            written = repro(*argv)["written"]
            assert files().items() > before.items()
            Path(written["script"]).write_text("# filled in")

    @pytest.mark.slow
    def test_stop_everything_in_a_folder_that_was_named(self, repro, argv):
        Path("matrix.yaml").write_text("mine")
        before = files()
        assert "matrix.yaml exists" in repro(*argv, "--out", ".", code=2)["error"]
        assert "--add" in repro(*argv, "-f", "matrix.yaml", code=2)["remedy"]
        assert "matrix.yaml:1" in repro(*argv, "--add", code=2)["error"]
        assert repro(*argv, "--dry-run")["written"] is None
        assert files() == before

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    @pytest.mark.slow
    def test_are_added_to_when_asked_in_their_own_encoding(self, repro, argv, encoding):
        mine = "# café\r\nversion: 1\r\n".encode(encoding)
        Path("real.yaml").write_bytes(mine)
        Path("real.yaml").chmod(0o600)
        Path("matrix.yaml").symlink_to("real.yaml")
        repro(*argv, "--add")
        repro(*argv, "--add", "--name", "again")
        assert Path("real.yaml").read_bytes().startswith(mine)
        assert Path("real.yaml").stat().st_mode & 0o777 == 0o600
        assert list(load_matrix(Path("real.yaml")).matrix.scenarios) == [Path(argv[1]).stem, "again"]
        assert claims("matrix.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_standard_input_and_windows_files_read_alike(repro, monkeypatch, encoding):
    expected = repro("import", "report.txt", "--dry-run")
    saved = FUSED_ADAM.replace("\n", "\r\n").encode(encoding)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert repro("import", "-", "--dry-run") == expected
    Path("mon rapport é.txt").write_bytes(saved)
    assert repro("import", "mon rapport é.txt")["written"]["scenarios"] == ["mon-rapport-e"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"\x89PNG\0\x1a" * 3 + b"x" * 99, "not a text"),
        (b"x" * (LARGEST_REPORT + 1), "limit of 1 MiB"),
    ],
    ids=range(3),
)
def test_what_is_no_report_is_refused(repro, content, cause):
    Path("report.txt").write_bytes(content)
    assert cause in repro("import", "report.txt", code=2)["error"]


def test_a_name_cannot_leave_the_folder(repro):
    assert "not a valid name" in repro("import", "report.txt", "--name", "../x", code=2)["error"]


@pytest.mark.parametrize("seed", range(40))
def test_a_mangled_report_still_gives_a_matrix_that_plans_and_a_script_that_compiles(repro, seed):
    rng = random.Random(seed)
    words = " ".join(rng.choice(REPORTS).read_text() for _ in range(2)).split(" ")
    for _ in range(30):
        words[rng.randrange(len(words))] = rng.choice([*words, *"\n:'\"{}#|\\é", "```", "0.0", "1e5", "null", "\n\n"])
    Path("report.txt").write_text(" ".join(words))
    written = repro("import", "report.txt")["written"]
    assert claims(written["matrix"])
    compile(Path(written["script"]).read_text(), "script", "exec")


@pytest.mark.browser
def test_the_page_fits_a_phone_and_keeps_tags_as_text(repro):
    from playwright.sync_api import sync_playwright

    Path("alert.txt").write_text(ALERT.replace("SGD", "<img src=x>SGD") + "- a, b, c: <script>x</script>\n")
    page_path = Path(repro("triage", "alert.txt")["written"]["page"]).absolute()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        )
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.goto(page_path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("img, script").count() == 0
        assert page.locator(".finding circle").count() == 151
        assert "SGD + momentum=0.9 + pt2" in page.locator(".finding h2").inner_text()
        assert "Line 362" in page.locator("#skipped").inner_text()
        browser.close()


def test_the_summaries_say_what_matters(repro, capsys):
    assert main(["triage", "alert.txt"]) == 0
    summary = capsys.readouterr().out
    assert len(summary.splitlines()) <= 12
    for words in ("151 of 151 rows slower", "other 210 rows look like noise", "`momentum=0.9` from `foreach`"):
        assert words in summary
    assert "absent rows are unknown, not unchanged" in summary
    assert main(["import", str(FIXTURES / "env-blocks" / "rocm_nightly.txt")]) == 0
    assert "a stand-in:\n  - torch 2.4.0.dev20240501+rocm6.0 is a nightly" in capsys.readouterr().out
