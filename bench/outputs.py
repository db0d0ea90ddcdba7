"""Ordinary programs, with and without a changed result: is the verdict on `output` right?

python -m bench.outputs [NAME...]
"""

import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path
from textwrap import dedent
from typing import Any

import repro
from repro.model.results import ClaimResult

HEADER = "import csv, datetime, json, logging, os, random, sys, tempfile, threading, time, uuid\nimport model\n"
MODEL = """
__version__ = "1.4.0"
CLASSES = ["cat", "dog"]
CUT = 0.0
def predict(x):
    return int(x > CUT)
def accuracy(n=200):
    return sum(predict((i - n / 2) / n) == (i > n / 2 - 9) for i in range(n)) / n
"""
Edit = tuple[str, str]
HARMLESS: Edit = ("return int(x > CUT)", "return 1 if x > CUT else 0")
WORSE: Edit = ("CUT = 0.0", "CUT = 0.2")

PROGRAMS = {
    "folder named by the time": """
        out = os.path.join("runs", datetime.datetime.now().strftime("%Y%m%d-%H%M%S")); os.makedirs(out)
        json.dump({"accuracy": model.accuracy(), "at": time.time()}, open(out + "/metrics.json", "w"), indent=2)
        print("wrote", out)
    """,
    "files named by ids": """
        for n in (100, 200, 300):
            open(uuid.uuid4().hex + ".txt", "w").write(f"{n} {model.accuracy(n)}")
    """,
    "temporary folder": """
        out = tempfile.mkdtemp()
        open(out + "/result.txt", "w").write(str(model.accuracy()))
        print("results are in", out)
    """,
    "progress line": """
        for e in range(3):
            print(f"7/7 {'━' * 20} 0s {random.randint(700, 1400) / 1000:.1f}ms/step - accuracy: {model.accuracy():.4f}")
    """,
    "bar that is cleared": """
        for n in range(5):
            rate = random.uniform(20, 40)
            sys.stderr.write(f"\\r{n * 20}%|##  | {n}/5 [00:00<00:00, {rate:.2f}it/s, acc={model.accuracy():.3f}]")
        sys.stderr.write("\\r     \\r")
        print("done")
    """,
    "log alone": """
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(process)d %(levelname)s %(message)s")
        began = time.perf_counter()
        logging.info("accuracy %.3f after %.4fs", model.accuracy(), time.perf_counter() - began)
    """,
    "logged as a warning": """
        logging.warning("accuracy is %.3f", model.accuracy())
        print("done")
    """,
    "log file": """
        logging.basicConfig(filename=f"train_{os.getpid()}.log", level=10, format="%(asctime)s %(thread)d %(message)s")
        logging.info("accuracy=%s", model.accuracy())
    """,
    "surroundings": """
        import platform
        print("pid", os.getpid(), "parent", os.getppid(), "on", platform.node(), "in", os.getcwd())
        print(sys.version, sys.executable, model.__file__, object(), id(model), tempfile.mktemp(), time.ctime())
        print("run", uuid.uuid4(), uuid.uuid4().hex[:6], "predicts", model.CLASSES[model.predict(0.1)])
    """,
    "set of words": """
        words = set("the quick brown fox jumps over a lazy".split()) | {model.CLASSES[model.predict(0.1)]}
        print(" ".join(words))
    """,
    "threads": """
        def work(n):
            time.sleep(random.random() / 100)
            sys.stdout.write(f"{time.time():.4f} shard {n}: {model.accuracy(100 * n)}\\n")
        for n in (1, 2, 3): threading.Thread(target=work, args=[n]).start()
    """,
    "table with timings": """
        rows = [(n, model.accuracy(n), round(random.uniform(1, 2), 3)) for n in (100, 200)]
        csv.writer(open("results.csv", "w")).writerows([("n", "accuracy", "seconds"), *rows])
    """,
    "middle of a long log": """
        for n in range(12000):
            value = model.accuracy() if n == 6000 else 0.5
            print(f"{datetime.datetime.now()} step {n} value {value}", file=sys.stderr)
        print("done")
    """,
    "one line in a long output": """
        for n in range(14000):
            print("class " + model.CLASSES[model.predict(0.1)] if n == 7000 else f"{n} took {random.random():.9f} s")
    """,
    "long table": """
        with open("predictions.csv", "w") as table:
            print("id,score,at", file=table)
            for n in range(12000): print(f"{n},{model.predict(0.1) if n == 5000 else 0},{time.time()}", file=table)
    """,
    "many files": """
        for n in range(300): open(f"f{n:04}.txt", "w").write(str(model.accuracy() if n == 250 else n))
    """,
    "tiny values": 'print(f"lr {5e-7 * model.predict(0.1):.2e}")',
    "duration as a result": 'print(f"audio length: {4 + 4 * model.predict(0.1):.2f} s")',
    "path as a result": 'print("reading", f"/data/{model.CLASSES[model.predict(0.1)]}/part-1.csv")',
    "version as a result": 'print("newest version:", ["1.9.0", "1.10.0"][model.predict(0.1)])',
    "date as a result": 'print("due", datetime.datetime(2020, 3, 1, 12 + model.predict(0.1)))',
    "choice of two messages": """
        if model.accuracy() > 0.9: print("converged")
        else: print("diverged")
    """,
    "order of predictions": "for n in (0, model.predict(0.1), 1 - model.predict(0.1), 1): print(model.CLASSES[n])",
    "aligned table": """
        print(f"{'rows':>6} {'accuracy':>9} {'time (ms)':>10}")
        for n in (100, 2000):
            began = time.perf_counter(); value = model.accuracy(n)
            print(f"{n:>6} {value:>9.3f} {1000 * (time.perf_counter() - began):>10.3f}")
    """,
    "JSON lines": """
        with open(f"log-{time.time_ns()}.jsonl", "w") as log:
            for n in (100, 200): print(json.dumps(dict(id=str(uuid.uuid4()), n=n, m=[model.accuracy(n)])), file=log)
    """,
    "child processes": """
        import multiprocessing
        def work(n):
            print(f"worker {os.getpid()} {multiprocessing.current_process().name}: {model.accuracy(n)}", flush=True)
        with multiprocessing.Pool(2) as pool: pool.map(work, [100, 200, 300, 400], 1)
    """,
    "spinner": """
        until = time.time() + 0.03
        while time.time() < until: print("\\rworking", int(1e4 * (until - time.time())), end=""); time.sleep(0.002)
        print("\\rscore", model.accuracy(), " " * 9)
    """,
    "polling": """
        for n in range(random.randint(1, 6)): print(f"attempt {n}: not ready")
        print("ready:", model.accuracy())
    """,
    "unittest": """
        import unittest
        class Test(unittest.TestCase):
            def test(self): print(f"{model.accuracy():.1%}")
        unittest.main()
    """,
    "colours": "print(f\"\\033[32m{time.strftime('%X')}\\033[0m | \\033[1mtop\\033[0m {100 * model.accuracy():.1f}\")",
    "follows the seed": """
        random.seed(int(os.environ["REPRO_SEED"]))
        print(datetime.datetime.now().strftime("%H:%M:%S"), "loss", random.random() + model.accuracy())
    """,
    "ranking": """
        scores = {"alpha": 0.1, "beta": 0.5, "gamma": 0.3, "delta": 0.9}
        for name in sorted(scores, key=scores.get, reverse=model.predict(0.1)): print(f"{name}: {scores[name]}")
    """,
}
"""Each is run with a harmless edit, and with one that changes its result."""

_PRINT = 'print(f"accuracy: {model.accuracy() - 0.00123:.3f}")'
_RECORD = 'print(json.dumps({"loss": 1 - model.accuracy(), "accuracy": model.accuracy(), "at": time.time()}))'
_LOG = """logging.basicConfig(level=20, format="%(name)s:%(lineno)d %(message)s")
logging.info("accuracy %s", model.accuracy())"""
REWORDED: dict[str, tuple[str, Edit]] = {
    "label": (_PRINT, ("accuracy: ", "Share of right answers = ")),
    "precision": (_PRINT, (":.3f", ":.5f")),
    "percent": (_PRINT, (":.3f", ":.1%")),
    "added lines": (_PRINT, ("print(f", 'print("=" * 20); print("evaluating", 200, "rows"); print(f')),
    "last words": (_PRINT + '\nprint("done")', ('"done"', '"All finished."')),
    "print to log": (_PRINT, ("print(f", "logging.basicConfig(level=20); logging.info(f")),
    "key order and indent": (_RECORD, ("}))", "}, indent=2, sort_keys=True))")),
    "dict for JSON": (_RECORD, ("json.dumps", "str")),
    "renamed key": (_RECORD, ('"accuracy"', '"top1"')),
    "line number": (_LOG, ("logging.basic", "\n\nlogging.basic")),
    "log format": (_LOG, ("%(name)s:%(lineno)d", "%(asctime)s [%(levelname)s]")),
    "own version": ('print("model", model.__version__)\n' + _PRINT, ('"1.4.0"', '"1.5.0"')),
    "one line to two": (
        'print(f"loss {1 - model.accuracy():.3f} accuracy {model.accuracy()}")',
        ("} accuracy", "}\\naccuracy"),
    ),
    "slower": (
        't = time.time(); time.sleep(0.1)\nprint(f"took {time.time() - t:.1f}s", time.time() - t)\n' + _PRINT,
        ("(0.1)", "(0.4)"),
    ),
    "columns": (
        'w = csv.DictWriter(open("r.csv", "w"), ["n", "acc"])\n'
        "w.writeheader(); w.writerow(dict(n=3, acc=model.accuracy()))",
        ('["n", "acc"]', '["acc", "n"]'),
    ),
    "rounding error": ('print("residual", 0.1 + 0.2 - 0.3)\n' + _PRINT, ("0.1 + 0.2 - 0.3", "0.1 - 0.3 + 0.2")),
}
"""Each is run with its edit alone, and together with one that changes its result."""


def compared(folder: Path, program: str, *edits: Edit) -> ClaimResult:
    files = {"main.py": HEADER + dedent(program).strip() + "\n", "model.py": MODEL}
    (project := folder / "project").mkdir()
    for name, text in files.items():
        (project / name).write_text(text)
    for command in ("init -qb main", "add -A", "-c user.name=bench -c user.email=bench@example.invalid commit -qm one"):
        subprocess.run(["git", *command.split()], cwd=project, check=True)
    for name, text in files.items():
        for old, new in edits:
            text = text.replace(old, new)
        (project / name).write_text(text)
    with chdir(project):
        sides: dict[str, Any] = {"baseline": "git:main,host", "candidate": ".,host"}
        return repro.compare(
            command=["python", "main.py"], **sides, metric="output", backend="local", out=folder / "run"
        ).claims[0]


def main(names: list[str]) -> None:
    counts = Counter[str]()
    for name, (program, edit) in ({name: (text, HARMLESS) for name, text in PROGRAMS.items()} | REWORDED).items():
        for expected, edits in (
            (("not_reproduced", [edit]), ("reproduced", [edit, WORSE])) if name in (names or [name]) else ()
        ):
            with tempfile.TemporaryDirectory() as folder:
                claim = compared(Path(folder), program, *edits)
            outcome = "right" if claim.verdict == expected else "wrong" if claim.reason is None else "undecided"
            counts[outcome] += 1
            said = claim.reason or (claim.notes[0] if claim.reading != "the same" else "")
            print(f"{outcome:9} {name}: {claim.reading or claim.verdict}, {claim.rounds} rounds. {said}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(sys.argv[1:])
