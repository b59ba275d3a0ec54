"""Tools as careless servers publish them. Each schema lets `ARGUMENTS` through."""

ARGUMENTS = {"a": "x-1"}
ODD_NAMES = ["", "*", "two\nlines", "n" * 600, "right\u202eleft"]


def one(field, **root):
    return {"type": "object", "properties": {"a": field}, **root}


READABLE = {
    "empty": {},
    "root_union": {"anyOf": [one({"type": "string"}), one({"type": "number"})]},
    "root_reference": {"$ref": "#/definitions/a", "definitions": {"a": one({})}},
    "root_types": one(True, type=["object", "null"]),
    "root_required": one({"required": True}, required=True),
    "nulls": {"type": "object", "properties": None, "required": None, "anyOf": None},
    "php": {"type": "object", "properties": []},
    "bounds": one({"minimum": 0, "exclusiveMinimum": True}),
    "unknown_draft": one({}, **{"$schema": "urn:own", "$id": "my tool #1"}),
    "odd_draft": one({}, **{"$schema": 7}),
    "javascript": one({"pattern": r"^(?<word>[\p{L}\w-.]+)$"}),
    "annotations": one({"description": 7, "title": None, "examples": {}, "format": 1}),
    "unreached": {"type": "object", "properties": {"a": {}, "b": {"$ref": "#/no"}, "c": "text"}},
}
UNREADABLE = {
    "pattern": one({"pattern": "(["}),
    "dangling": one({"$ref": "#/$defs/gone"}),
    "dangling_root": {"$ref": "#/$defs/gone"},
    "remote": one({"$ref": "other.json#/a"}),
    "endless": one({"$ref": "#/properties/a"}),
    "kind": one({"type": {"name": "money"}}),
    "shorthand": one("string"),
    "choices": one({"enum": 7}),
    "union": one({"anyOf": 7}, oneOf="a"),
}
