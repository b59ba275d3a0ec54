"""What agents send and need. Run by the last release, this prints `release-api.json`."""

import json
import sys

from msgspec import inspect


def paths(node, *, required, prefix="", seen=()):
    """Each field within a type, as a dotted path. With `required`, only those with no default."""
    if isinstance(node, inspect.StructType) and node.cls not in seen:
        for field in node.fields:
            if field.required or not required:
                yield (path := prefix + field.encode_name)
                yield from paths(
                    field.type, required=required, prefix=f"{path}.", seen=(*seen, node.cls)
                )
    inner = [getattr(node, name, None) for name in ("type", "item_type", "value_type")]
    for one in filter(None, [*inner, *getattr(node, "types", ())]):
        yield from paths(one, required=required, prefix=prefix, seen=seen)


def shape(operations):
    def listed(kind, *, required):
        return sorted(set(paths(inspect.type_info(kind), required=required)))

    return {
        one.kind.route: {
            "may_send": listed(one.kind, required=False),
            "must_send": listed(one.kind, required=True),
            "always_gets": listed(one.reply, required=True),
        }
        for one in operations
        if "agent" in one.kind.roles
    }


if __name__ == "__main__":
    from sayso.desk.wire import operations

    lines = (
        f"{json.dumps(key)}: {json.dumps(value)}" for key, value in shape(operations()).items()
    )
    sys.stdout.write("{\n" + ",\n".join(sorted(lines)) + "\n}\n")
