"""The JSON Schema of matrix.yaml, for editors."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from repro.model import environment, matrix


def matrix_schema() -> dict[str, Any]:
    schema = matrix.Matrix.model_json_schema()
    classes = vars(environment) | vars(matrix)
    for name, described in ({"Matrix": schema} | schema["$defs"]).items():
        for key, field in described.get("properties", {}).items():
            if text := _docstrings(classes[name]).get(key):
                field["description"] = text
    schema = _as_typed(schema)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "repro's matrix.yaml"}


@cache
def _docstrings(kind: type) -> dict[str, str]:
    """Of its fields. pydantic can read these too, but would do so at the start of every command."""
    sources = [inspect.getsource(base) for base in reversed(kind.__mro__) if base.__module__.startswith("repro.")]
    found = {}
    for statements in (pair for source in sources for pair in pairwise(getattr(ast.parse(source).body[0], "body", []))):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
    return found


def _as_typed(schema: Any) -> Any:
    """repro reads `cuda: 11.3` as text, but an editor's YAML parser hands its validator a number."""
    if isinstance(schema, list):
        return [_as_typed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "string" and "enum" not in schema:
        schema = schema | {"type": ["string", "number", "boolean"]}
    # Python's \w takes any letter, JSON Schema's only ASCII: let every name through to the loader.
    if named := schema.get("patternProperties"):
        schema = {key: value for key, value in schema.items() if key != "patternProperties"}
        schema["additionalProperties"] = next(iter(named.values()))
    noise = ("title", "default")
    return {
        key: _as_typed(value)
        for key, value in schema.items()
        if key not in noise or ("type" not in schema and "anyOf" not in schema and "$ref" not in schema)
    }
