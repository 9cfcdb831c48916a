"""Lists the names, parameters, flags, routes and JSON fields that the user docs show.

Everything that the code offers is a candidate. One counts as documented if a single page has each
of its names as code: for `Verifier.check(date)`, those are `Verifier`, `check` and `date`. Run as
a program, this prints the list for the present tree.
"""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import typer.main

import spotmark
from spotmark.cli.main import app
from spotmark.corpus import output, summary
from spotmark.demo import check_sample
from spotmark.service import app as service

ROOT = Path(__file__).parents[1]
MODULES = "spotmark", "spotmark.formats", "spotmark.lab", "spotmark.stats"
# Users get or implement these, so how they are constructed is internal.
NOT_CALLED_BY_USERS = {
    *("Result", "Passage", "Repeat", "Tokens", "Fraction", "Stream", "TokenMetrics"),
    *("Pivots", "Stretch", "Law", "DocumentTest", "Localizer", "Estimator"),
}
# Internal names that happen to be on their owner's page, where they mean something else.
COINCIDENCES = re.compile(
    r"Law\.(exact|power|surprisals|uniforms)|Pivots\.scores|SumTest\.(lattice|watermark)"
    r"|Tokens\.to_dict|Format\.key_file"
)
# The docs describe these classes under the field of a result that holds them.
SHOWN_AS = {"Passage": "passages", "Repeat": "repeats"}


def words_by_page():
    """Return, for each page of the user docs, the words that it sets as code, in lower case."""
    pages = []
    for file in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        text = file.read_text(encoding="utf-8")
        if file.name not in ("architecture.md", "development.md"):  # They are for contributors.
            code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
            code = re.sub(r" # .*", "", code).lower()
            pages.append({*re.findall(r"\w+", code), *re.findall(r"[-\w]+", code)})
    return pages


# Each function below yields pairs: a line of the list, and the names that a page must show for it.


def parameters(path, names, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self":
            continue
        line, shown = f"{path}({parameter.name})", [*names, parameter.name]
        yield line, shown
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{line} at {place}", shown
        if parameter.default is not parameter.empty:
            yield f"{line} is optional", shown


def members(path, name, cls):
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for member in {*dir(cls), *(field.name for field in fields)}:
        if not member.startswith("_"):
            yield f"{path}.{member}", [name, member]
            method = getattr(cls, member, None)
            if inspect.isfunction(method) or inspect.ismethod(method):
                yield from parameters(f"{path}.{member}", [name, member], method)


def python():
    for module in map(import_module, MODULES):
        for name in getattr(module, "__all__", ()):
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            shown = SHOWN_AS.get(name, name)
            yield path, [shown]
            if inspect.isclass(value) and issubclass(value, Exception):
                for base in value.__mro__[1:]:
                    yield f"{path} is a {base.__name__}", [name, base.__name__]
                continue
            if inspect.isclass(value):
                yield from members(path, shown, value)
            if callable(value) and name not in NOT_CALLED_BY_USERS:
                yield from parameters(path, [name], value)
    profile = spotmark.Profile("vllm", {"key": 987654})
    for instance in profile, spotmark.Verifier(profile):
        name = type(instance).__name__
        for attribute in vars(instance):
            yield f"spotmark.{name}.{attribute}", [name, attribute]


def commands(command=None, path="spotmark"):
    command = command or typer.main.get_command(app)
    names = path.split()[-1:]
    yield f"$ {path}", names
    hints = get_type_hints(command.callback) if command.callback else {}
    for parameter in command.params:
        types = hints.get(parameter.name), *get_args(hints.get(parameter.name))
        choices = [c for hint in types if get_origin(hint) is Literal for c in get_args(hint)]
        for flag in parameter.opts + parameter.secondary_opts:
            if flag.startswith("-"):
                yield f"$ {path} {flag}", [*names, flag]
                if not parameter.required:
                    yield f"$ {path} {flag} is optional", [*names, flag]
                for choice in choices:
                    yield f"$ {path} {flag} {choice}", [*names, flag, choice]
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{path} {name}")


def schema_fields(path, schema, components):
    """Walk a JSON Schema. The names of its components are no part of the surface."""
    if "$ref" in schema:
        schema = components[schema["$ref"].split("/")[-1]]
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}", [name]
        yield from schema_fields(f"{path}.{name}", inner, components)
    for inner in [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]:
        if inner:
            yield from schema_fields(path, inner, components)


def http():
    api = service.FastAPI()
    for router in service.routes.router, service.router:
        api.include_router(router)
    document = api.openapi()
    components = service.schemas.components()["schemas"]
    for route, operations in document["paths"].items():
        for method, operation in operations.items():
            line = f"{method.upper()} {route}"
            yield line, re.findall(r"\w+", route)
            bodies = {
                "request": operation.get("requestBody", {}),
                "response": operation["responses"]["200"],
                "error": operation["responses"].get("422", {}),
            }
            for role, body in bodies.items():
                for content in body.get("content", {}).values():
                    yield from schema_fields(f"{line} {role}", content["schema"], components)


def json_fields(path, value):
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"{path}.{name}", [name]
            yield from json_fields(f"{path}.{name}", inner)


def records():
    yield from json_fields("JSON result", check_sample()[0].result.to_dict(tokens=True))
    for name in output.SCHEMA.names:
        yield f"JSON scan row.{name}", [name]
    for field in dataclasses.fields(summary.summarize.__annotations__["return"]):
        yield f"JSON scan summary.{field.name}", [field.name]


def offered():
    """Return every line that the code offers, documented or not, with the names that show it."""
    return dict([*python(), *commands(), *http(), *records()])


def documented():
    """Return the lines whose names are all on one page of the user docs, sorted."""
    pages = words_by_page()
    return sorted(
        line
        for line, names in offered().items()
        if any(page.issuperset(map(str.lower, names)) for page in pages)
        and not COINCIDENCES.search(line)
    )


if __name__ == "__main__":
    print(*documented(), sep="\n")
