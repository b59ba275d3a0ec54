"""What OpenAI and Anthropic document of the schemas that they take, in strict mode and outside."""

import json


class Refused(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Refused(complaint)


def parts(schema, depth=1):
    """Each schema within a schema, with the number of objects and arrays that it is or is in."""
    yield schema, depth
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for part in filter(None, [*inner, schema.get("items"), *schema.get("prefixItems", ())]):
        yield from parts(part, depth + 1)
    for branch in schema.get("anyOf", ()):
        yield from parts(branch, depth)


def has_type(part, *names):
    kind = part.get("type")
    return any(name in (kind if isinstance(kind, list) else [kind]) for name in names)


def literals(part):
    return [part["const"]] if "const" in part else part.get("enum", [])


def check_any(schema):
    require(schema["type"] == "object", "a tool takes an object")
    require(not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, "a choice at the top")
    for part, _ in parts(schema):
        require("items" in part or not has_type(part, "array"), "array schema missing items")


def check_strict(schema):
    allowed = {"type", "enum", "const", "description", "anyOf", "items"}
    allowed |= {"properties", "required", "additionalProperties"}
    for part, _ in parts(schema):
        require(part.keys() <= allowed, f"strict mode does not support {part.keys() - allowed}")
        require("type" in part or "anyOf" in part, "a strict schema needs a type")
        require(not any(isinstance(one, dict | list) for one in literals(part)), "a complex enum")
        if has_type(part, "object"):
            require(part.get("additionalProperties") is False, "additionalProperties must be false")


def check_openai(schemas):
    """Its limits hold for each schema."""
    for schema in schemas:
        names, values, choices = [], [], 0
        for part, depth in parts(schema):
            names += part.get("properties", ())
            values += [one if isinstance(one, str) else json.dumps(one) for one in literals(part)]
            choices += len(enum := part.get("enum", ()))
            require(len(enum) <= 250 or len("".join(map(str, enum))) <= 15_000, "a long enum")
            if has_type(part, "object"):
                require(depth <= 10, "more than 10 levels of nesting")
                require(set(part["required"]) == set(part["properties"]), "all must be required")
        require(len(names) <= 5000, "more than 5,000 properties")
        require(choices <= 1000, "more than 1,000 enum values")
        require(len("".join(names + values)) <= 120_000, "more than 120,000 characters")
        require(not {'"', "\n"} & set("".join(values)), "not allowed in string literals")


def check_anthropic(schemas):
    """Its limits hold for all the strict schemas of a request together."""
    every = [part for schema in schemas for part, _ in parts(schema)]
    unions = [part for part in every if "anyOf" in part or isinstance(part["type"], list)]
    optional = sum(len(p.get("properties", ())) - len(p.get("required", ())) for p in every)
    require(len(schemas) <= 20, "too many strict tools")
    require(len(unions) <= 16, "too many parameters with union types")
    require(optional <= 24, "too many optional parameters")
    require(not any(map(literals, unions)), "an enum value does not match its declared type")
