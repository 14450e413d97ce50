"""A tool's JSON schema, in a form that every provider takes."""

import json
from typing import Any

Json = dict[str, Any]
COMBINATORS = ("allOf", "anyOf", "oneOf")


def plain_object(schema: Json) -> Json:
    """Flatten `allOf`, `anyOf` and `oneOf` at the top, where the APIs reject them.

    The result accepts more than the original, so its description gives the alternatives.
    """
    if schema.keys().isdisjoint(COMBINATORS):
        return schema
    flat = _flatten(schema, schema, seen=())
    if choices := {key: schema[key] for key in ("anyOf", "oneOf") if key in schema}:
        rule = f"The arguments must also match: {json.dumps(choices)}"
        flat["description"] = f"{schema.get('description', '')}\n{rule}".strip()
    return flat


def _flatten(schema: Json | bool, root: Json, seen: tuple[str, ...]) -> Json:
    schema = schema if isinstance(schema, dict) else {}
    if (ref := schema.get("$ref")) and ref not in seen:
        return _flatten(_resolve(ref, root), root, (*seen, ref))
    properties, required = dict(schema.get("properties", {})), set(schema.get("required", ()))
    for key in COMBINATORS:
        branches = [_flatten(branch, root, seen) for branch in schema.get(key, ())]
        for name, shape in (item for branch in branches for item in branch["properties"].items()):
            if properties.setdefault(name, shape) != shape:
                properties[name] = {
                    "allOf" if key == "allOf" else "anyOf": [properties[name], shape]
                }
        if needs := [set(branch["required"]) for branch in branches]:
            required |= set.union(*needs) if key == "allOf" else set.intersection(*needs)
    rest = {key: value for key, value in schema.items() if key not in COMBINATORS}
    return rest | {"type": "object", "properties": properties, "required": sorted(required)}


def _resolve(ref: str, root: Json) -> Json:
    for key in ref.split("/")[1:]:
        root = root.get(key, {})
    return root
