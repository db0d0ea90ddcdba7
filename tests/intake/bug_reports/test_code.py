import pytest

from tests.support.intake import FUSED_ADAM, imported

CODE = "import torch\n\ndef f(x):\n    return x.sum()\n\nprint(f(torch.ones(3)))"


def code_blocks(text):
    return imported(text).code_blocks


@pytest.mark.parametrize(
    "text",
    [
        f"```python\n{CODE}\n```",
        f"Run this:\n~~~\n{CODE}\n~~~\nIt fails.",
        f"```py\n{CODE}",
        f"Run this:\n{CODE}\nand it fails.",
        f"{CODE}\n\n### Versions",
        "\n".join(f"> {line}" for line in f"```python\n{CODE}\n```".split("\n")),
        "\n".join(f"    {line}" for line in CODE.split("\n")),
    ],
)
def test_code_is_found_however_it_is_set_off(text):
    assert [(block.code, block.imports) for block in code_blocks(text)] == [(CODE, ["torch"])]


def test_a_transcript_loses_its_prompts_and_output():
    [block] = code_blocks("```\n>>> import torch\n>>> for n in (1, 2):\n...     print(n)\n1\n2\n```")
    assert block.code == "import torch\nfor n in (1, 2):\n    print(n)"


def test_snippets_with_margins_of_their_own_are_listed_by_line():
    assert [(block.line, block.imports) for block in code_blocks(FUSED_ADAM)] == [(5, ["apex"]), (11, []), (13, [])]


@pytest.mark.parametrize(
    "text",
    [
        "```bash\npip install torch\npython train.py\n```",
        '```python\nTraceback (most recent call last):\n  File "a.py", line 1\n    loss.backward()\nKeyError: 1\n```',
        "```\ntensor([1., 2.])\n```",
        "torch==2.1.0\nlr=0.1",
        'File "a.py", line 1, in f\ntracer.run()\nFile "b.py", line 2, in run\nsuper().run()',
        "```python\n" + "(" * 5000 + "\n```",
    ],
    ids=range(6),
)
def test_logs_and_commands_are_not_code(text):
    assert code_blocks(text) == []
