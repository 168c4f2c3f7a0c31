#!/usr/bin/env python3
"""Prints docs/operations/reference.md from the declarations that a built `kiln` command knows.

Usage: scripts/operation_reference.py build/bin/kiln > docs/operations/reference.md
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

Item = dict[str, Any]

HEADING = """\
# Reference of the operations

`scripts/operation_reference.py` writes this page from the operations' declarations.
[The families' pages](../operations.md) have the formulas.

A name in a shape is the same size throughout one operation, and `name...` is any number of axes.
The fields are the keys of the operation's entry in a [manifest](../manifests.md#operations).
A default that names another field takes that field's value."""


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def argument_rows(arguments: list[Item], prefix: str = "") -> Iterator[list[str]]:
    for it in arguments:
        kind = f"{it['use']} {it['kind']}" if "use" in it else it["kind"]
        notes = [f"[{it['shape']}]" if "shape" in it else "", it.get("values", "")]
        notes.append(f"typed like {it['type_of']}" if "type_of" in it else "")
        notes.append(f"may be {' or '.join(it['may_be'].split())}" if "may_be" in it else "")
        default = it.get("default", "required" if it["required"] else "optional")
        yield [f"`{prefix}{it['name']}`", kind, default, "; ".join(filter(None, notes))]
        yield from argument_rows(it.get("members", []), f"{it['name']}[i].")


def section(function: Item, fields: list[Item] | None) -> Iterator[str]:
    yield f"## {function['name']}"
    yield f"Summary: {function['summary']}."
    yield table(["Argument", "Is", "Default", "Takes"], list(argument_rows(function["arguments"])))
    if not function["recorded_as"]:
        yield "A manifest lists its kernels as a program."
    elif fields is None:
        yield f"A manifest lists it as [`{function['recorded_as']}`](#{function['recorded_as']})."
    elif fields:
        yield field_table(fields)


def field_table(fields: list[Item]) -> str:
    rows = [[f"`{it['name']}`", it["values"], it["default"] or "required", it["meaning"]] for it in fields]
    return table(["Field", "Values", "Default", "Meaning"], rows)


def main() -> None:
    known = json.loads(subprocess.check_output([sys.argv[1], "ops", "--json"]))
    entries = {it["name"]: it for it in known["ops"]}
    parts = [HEADING]
    for function in known["functions"]:
        parts += section(function, entries.pop(function["name"], {}).get("fields"))
    for entry in entries.values():
        parts += [f"## {entry['name']}", f"Summary: {entry['summary']}.", field_table(entry["fields"])]
    print("\n\n".join(parts))


if __name__ == "__main__":
    main()
