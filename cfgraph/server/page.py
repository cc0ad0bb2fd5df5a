"""The page /docs, from the OpenAPI schema. It has no script, and loads nothing."""

import json
from collections.abc import Iterator
from html import escape
from typing import Any

Schema = dict[str, Any]

_STYLE = """
:root { color-scheme: light dark }
body { font: 16px/1.45 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100% }
th, td { border-top: 1px solid #8886; padding: .3em .6em; text-align: left; vertical-align: top }
"""
_INTRODUCTION = """
<p>Send a JSON object with <code>Content-Type: application/json</code>, and
<code>Authorization: Bearer TOKEN</code> if the server has a token. The reply is
<code>{"rows": [...]}</code>, <code>{"received": N}</code> for a write, or
<code>{"error": "..."}</code> with a status from 400 up. Writes need <code>--store</code>.
Programs can read <a href="openapi.json">openapi.json</a>.</p>
"""


def page_of(openapi: Schema) -> str:
    title = escape(f"{openapi['info']['title']} {openapi['info']['version']}")
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<style>{_STYLE}</style><h1>{title}</h1>{_INTRODUCTION}",
    ]
    unshown = dict(openapi["components"]["schemas"])
    for path, methods in openapi["paths"].items():
        for method, operation in methods.items():
            parts.append(f"<h2>{method.upper()} {escape(path)}</h2>")
            parts.append(f"<p>{_text(operation.get('description', ''))}</p>")
            if body := operation.get("requestBody"):
                name = _name(body["content"]["application/json"]["schema"])
                parts += _table(unshown.pop(name))
    for name, schema in unshown.items():
        parts.append(f'<h2 id="{escape(name)}">{escape(name)}</h2>')
        parts.append(f"<p>{_text(schema.get('description', ''))}</p>")
        parts += _table(schema)
    return "\n".join([*parts, "</html>"])


def _table(schema: Schema) -> Iterator[str]:
    yield "<table><tr><th>Field<th>Type<th>Default<th>Meaning"
    for name, field in schema["properties"].items():
        default = ""
        if name in schema.get("required", ()):
            default = "required"
        elif field.get("default") is not None:
            default = f"<code>{escape(json.dumps(field['default']))}</code>"
        meaning = _text(field.get("description", ""))
        yield f"<tr><td><code>{escape(name)}</code><td>{_type(field)}<td>{default}<td>{meaning}"
    yield "</table>"


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        name = escape(_name(schema))
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(_type(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema:
        return " or ".join(f"<code>{escape(json.dumps(each))}</code>" for each in schema["enum"])
    if "prefixItems" in schema:
        return f"[{', '.join(map(_type, schema['prefixItems']))}]"
    if "items" in schema:
        return f"list of {_most(schema, 'maxItems')}({_type(schema['items'])})"
    if "additionalProperties" in schema:
        return (
            f"object of {_most(schema, 'maxProperties')}({_type(schema['additionalProperties'])})"
        )
    return f"{schema.get('type', 'object')} {_most(schema, 'maximum')}".strip()


def _most(schema: Schema, key: str) -> str:
    return f"up to {schema[key]:,.0f} " if key in schema else ""


def _name(reference: Schema) -> str:
    return reference["$ref"].rpartition("/")[2]


def _text(description: str) -> str:
    """Backticks mark code."""
    pieces = escape(description).split("`")
    pieces[1::2] = [f"<code>{piece}</code>" for piece in pieces[1::2]]
    return "".join(pieces)
