"""A diff is read in the forms that tools make and people paste."""

import pytest

from repro.errors import BadInput
from repro.planning.patches import read_patch
from repro.progress import SILENT

HUNK = "@@ -1,3 +1,3 @@\n x\n\n-a\n+b\n"
DATE = "2026-03-04 10:11:12.000000000 +0100"


def read(tmp_path, text):
    (tmp_path / "fix.diff").write_bytes(text.encode())
    return read_patch(tmp_path / "fix.diff", SILENT)


@pytest.mark.parametrize(
    "text",
    [
        f"--- a/lib/m.py \n+++ b/lib/m.py \n{HUNK}",
        f"diff --git a/lib/m.py b/lib/m.py  \nindex 12..34 100644\n--- a/lib/m.py \n+++ b/lib/m.py\t\n{HUNK}",
        f"--- i/lib/m.py\n+++ w/lib/m.py\n{HUNK}--- i/tests/t.py\n+++ w/tests/t.py\n{HUNK}",
        f"diff --git lib/m.py lib/m.py\n--- lib/m.py\n+++ lib/m.py\n{HUNK}".replace("\n", "\r\n"),
        f"diff -ru old/lib/m.py new/lib/m.py\n--- old/lib/m.py\t{DATE}\n+++ new/lib/m.py\t{DATE}\n{HUNK}",
        f"--- lib/m.py.orig    {DATE}\n+++ lib/m.py    {DATE}\n{HUNK}".rstrip(),
        f"--- lib/m.py\n+++ lib/m.py.new\n{HUNK}",
        f"\ufeffTry this:\n```diff\n--- a/lib/m.py\n+++ b/lib/m.py\n{HUNK}```\n",
        f"Subject: [PATCH] Fix\n\n---\n lib/m.py | 2 +-\n\n--- a/lib/m.py\n+++ b/lib/m.py\n{HUNK}-- \n2.39.2\n\n",
    ],
)
def test_each_form_is_the_same_change(tmp_path, text):
    [change] = read(tmp_path, text)
    assert (change.path, change.change) == ("lib/m.py", "edit")
    assert [(hunk.before, hunk.after) for hunk in change.hunks] == [(["x", "", "a"], ["x", "", "b"])]


@pytest.mark.parametrize(
    ("header", "path"),
    [
        ('--- /dev/null\n+++ "b/lib/caf\\303\\251.py"\n', "lib/café.py"),
        (f"--- old/lib/m.py\t1970-01-01 01:00:00 +0100\n+++ b/lib/m.py\t{DATE}\n", "lib/m.py"),
    ],
)
def test_a_new_file(tmp_path, header, path):
    [change] = read(tmp_path, header + "@@ -0,0 +1 @@\n+a\n")
    assert (change.path, change.change) == (path, "add")


@pytest.mark.parametrize("names", [("a/", "b/"), ("", ""), ("/dev/null", "/dev/null"), (".", "."), ('"\\x"', '"\\x"')])
def test_a_change_without_a_file_is_refused(tmp_path, names):
    with pytest.raises(BadInput, match=r"fix\.diff"):
        read(tmp_path, "--- {}\n+++ {}\n{}".format(*names, HUNK))
