"""What a trial keeps of an unedited program: its output, files, warnings, memory and traceback."""

import hashlib
import json
import struct

import pytest

from tests.support.trials import one_trial

MIB = 2**20
starts = pytest.mark.parametrize("start", ["fork", "cold", "command"])


@starts
@pytest.mark.slow
def test_standard_output_is_kept_alone(tmp_path, start):
    script = "import sys\nprint('größe', 1.5)\nprint('noise', file=sys.stderr)"
    printed = one_trial(tmp_path, script, start, capture=True).printed
    assert (printed.text, printed.cut) == ("größe 1.5\n", False)
    assert printed.sha256 == hashlib.sha256("größe 1.5\n".encode()).hexdigest()


@pytest.mark.slow
def test_long_output_keeps_lines_of_each_kind_and_a_tally_of_the_rest(tmp_path):
    script = "import sys\nfor n in range(50_000): print(*['line', n][: 1 + (n != 20_000)], file=sys.stderr)"
    printed = one_trial(tmp_path, script, capture=True).printed
    assert printed.errors.splitlines()[49:52] == ["line 49", "line", "line 49950"]
    [tally] = printed.error_tallies
    assert (tally.lines, tally.columns[0].sum) == (49_999, sum(range(50_000)) - 20_000)


@pytest.mark.slow
def test_long_output_of_no_kind_keeps_whole_lines_at_both_ends(tmp_path):
    letters = "str(n).translate(dict(zip(b'0123456789', 'abcdefghij')))"
    printed = one_trial(tmp_path, f"for n in range(50_000): print('line', {letters})", capture=True).printed
    lines = printed.text.splitlines()
    assert (printed.cut, lines[0], lines[-1]) == (True, "line a", "line ejjjj")
    assert len(printed.text) < 257 * 1024
    assert [line.endswith("bytes left out]") for line in lines if not line.startswith("line ")] == [True]


def test_nothing_is_captured_unless_asked(tmp_path):
    trial = one_trial(tmp_path, "print(1); open('a', 'w').close()")
    assert (trial.printed, trial.saved) == (None, {})


@pytest.mark.slow
def test_saved_files(tmp_path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    safetensors = struct.pack("<Q", len(header)) + header + b"\x80\x3f\x20\xc0"
    script = f"""
        import numpy
        big = numpy.ones((1000, 1000), dtype="float32")
        big[500, 1], big[0, 2] = 8, numpy.nan
        numpy.save("big.npy", big)
        numpy.savez("two.npz", a=numpy.arange(3), z=numpy.array([1 + 2j]))
        open("w.safetensors", "wb").write({safetensors!r})
        open("changed.txt", "w").write("new")
        open("other.bin", "wb").write(b"\\0\\1")
        open("broken.npy", "wb").write(b"\\x93NUMPY\\0")
    """
    saved = one_trial(tmp_path, script, capture=True, files={"changed.txt": "old", "input.txt": "same"}).saved
    assert sorted(saved) == ["big.npy", "broken.npy", "changed.txt", "other.bin", "two.npz", "w.safetensors"]
    assert saved["changed.txt"].text == "new"
    assert (saved["other.bin"].size, saved["other.bin"].arrays, saved["broken.npy"].arrays) == (2, None, None)
    big = saved["big.npy"].arrays[""]
    assert (big.dtype, big.shape, big.not_finite, set(big.values)) == ("float32", [1000, 1000], 1, {1})
    assert sum(big.sums) == 1_000_000 + 7 - 1, "one element that no sample holds shows in the sums"
    assert {name: array.values for name, array in saved["two.npz"].arrays.items()} == {"a": [0, 1, 2], "z": [1, 2]}
    weights = saved["w.safetensors"].arrays["w"]
    assert (weights.dtype, weights.values) == ("bfloat16", [1, -2.5])


@pytest.mark.slow
def test_packed_files_are_read_by_their_content_and_a_pickle_runs_nothing(tmp_path):
    script = f"""
        import gzip, os, pickle, sqlite3, zipfile
        class Result: pass
        class Command:
            def __reduce__(self): return os.mkdir, ({str(tmp_path / "ran")!r},)
        result = Result()
        result.scores, result.name = [0.5, 2], "a"
        pickle.dump({{"best": result}}, open("own.pkl", "wb"))
        pickle.dump(Command(), open("command.pkl", "wb"))
        with gzip.open("rows.gz", "wt") as stream: stream.write("a,1")
        with zipfile.ZipFile("two.zip", "w") as archive: archive.writestr("a.txt", "7")
        for name, value in ("plain.db", 0.5), ("blob.db", b"\\0"):
            with sqlite3.connect(name) as database:
                database.execute("create table runs (loss)")
                database.execute("insert into runs values (?)", [value])
    """
    saved = one_trial(tmp_path, script, capture=True).saved
    assert {name: file.text for name, file in saved.items() if file.unpacked} == {
        "own.pkl": None,
        "plain.db": 'table runs\n{"loss": 0.5}',
        "rows.gz": "a,1",
        "two.zip": "a.txt\n7",
    }
    assert (saved["own.pkl"].arrays["best.scores"].values, saved["own.pkl"].others["best.name"]) == ([0.5, 2], "a")
    assert len(saved) == 6 and not (tmp_path / "ran").exists()


WARNS = """
    import logging, multiprocessing, sys, warnings
    import old
    def in_child(): warnings.warn("from a child", RuntimeWarning)
    for _ in range(2): warnings.warn("two\\nlines")
    with warnings.catch_warnings(record=True): warnings.warn("only recorded")
    logging.getLogger("lib").warning("bare %d", 1)
    logging.warning("formatted")
    logging.error("no warning")
    print("[W1226 19:50:11.123 Context.cpp:12] Warning: from C++ (function f)", file=sys.stderr)
    child = multiprocessing.Process(target=in_child); child.start(); child.join()
"""


@starts
@pytest.mark.slow
def test_warnings(tmp_path, start):
    old = "import warnings\nwarnings.warn('old is deprecated', DeprecationWarning, stacklevel=2)"
    warned = one_trial(tmp_path, WARNS, start, files={"old.py": old}).warned
    assert [tuple(dict(warning).values()) for warning in warned] == [
        ("python", "DeprecationWarning", "old is deprecated", "script.py", 3),
        ("python", "UserWarning", "two\nlines", "script.py", 5),
        ("logging", "lib", "bare 1", "script.py", 7),
        ("logging", "root", "formatted", "script.py", 8),
        ("python", "RuntimeWarning", "from a child", "script.py", 4),
        ("torch", "", "from C++ (function f)", "Context.cpp", 12),
    ]


@pytest.mark.slow
def test_what_a_preloaded_module_prints_and_warns_belongs_to_each_trial(tmp_path):
    (tmp_path / "loud.py").write_text("import warnings\nprint('hello')\nwarnings.warn('on import')")
    options = {"env": {"PYTHONPATH": str(tmp_path)}, "capture": True, "preload": ["loud"]}
    forked, cold = (one_trial(tmp_path / s, "import loud\nprint('bye')", s, **options) for s in ("fork", "cold"))
    assert (forked.printed.text, [warning.message for warning in forked.warned]) == ("hello\nbye\n", ["on import"])
    assert (forked.printed.text, forked.printed.errors) == (cold.printed.text, cold.printed.errors)
    assert forked.warned == cold.warned


@starts
@pytest.mark.parametrize(
    ("code", "kind", "innermost"),
    [
        ("json.loads('x')", "exception", ("json/decoder.py", "raw_decode")),
        ("ctypes.string_at(0)", "signal", ("ctypes/__init__.py", "string_at")),
    ],
)
@pytest.mark.slow
def test_a_failure_has_its_frames(tmp_path, start, code, kind, innermost):
    failure = one_trial(tmp_path, f"import ctypes, json\ndef f():\n    {code}\nf()", start).failure
    own = [(frame.file, frame.line, frame.function) for frame in failure.frames if frame.own]
    assert (failure.kind, own) == (kind, [("script.py", 4, "<module>"), ("script.py", 3, "f")])
    assert (failure.frames[0].own, failure.frames[-1].file, failure.frames[-1].function) == (True, *innermost)


@pytest.mark.slow
def test_a_hang_says_where_its_main_thread_stood(tmp_path):
    script = """
        import multiprocessing, threading, time
        def stuck(): time.sleep(600)
        multiprocessing.Process(target=stuck).start()
        threading.Thread(target=stuck).start()
        lock = threading.Lock(); lock.acquire()
        lock.acquire()
    """
    failure = one_trial(tmp_path, script, timeout=3).failure
    assert (failure.kind, [(frame.file, frame.line) for frame in failure.frames]) == ("timeout", [("script.py", 7)])


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "cold"])
def test_memory_over_time(tmp_path, start):
    script = "import time\nkept = []\nfor _ in range(20):\n    kept.append(b'x' * (5 << 20))\n    time.sleep(0.04)"
    sizes = [size for _, size in one_trial(tmp_path, script, start).memory]
    assert sizes == sorted(sizes)
    assert sizes[0] < 50 * MIB < 75 * MIB < sizes[-1] < 110 * MIB
