"""The example workflow against plain pytest: `python -m bench.invariant [SEEDS]`, or with the names of some edits."""

import sys
import tempfile
from pathlib import Path

from tests.support.branches import HARMLESS, HIDDEN, RED, generated, judged


def is_right(name: str, edits: list[tuple[str, str, str]]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        by_hand, workflow, answer = judged(Path(folder), edits)
    verdict = answer["suite"]["verdict"]
    codes = sorted({why["code"] for one in answer["claims"] for why in [*one["remarks"], one["because"]] if why})
    if name in HIDDEN:
        right = workflow and name.partition(",")[0] in codes
    else:
        right = workflow if by_hand else verdict == "not_reproduced"
    print("right" if right else "WRONG", name, "red" if by_hand else "green", verdict, *codes, sep="\t", flush=True)
    return bool(right)


def main(words: list[str]) -> int:
    cases = HIDDEN | RED | HARMLESS
    if words and not words[0].isdigit():
        cases = {name: cases[name] for name in words}
    else:
        cases |= {" + ".join(names): edits for names, edits in map(generated, range(int(words[0]) if words else 100))}
    wrong = sum(not is_right(name, edits) for name, edits in cases.items())
    print(f"{wrong} of {len(cases)} are wrong.")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
