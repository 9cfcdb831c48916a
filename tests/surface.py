"""The public surface, one line a promise. As a program, it prints this checkout's."""

import dataclasses
import inspect
from importlib import import_module
from typing import Literal, get_args, get_origin, get_type_hints

import typer.main

import spotmark
from spotmark.cli.main import app
from spotmark.corpus import output, summary
from spotmark.demo import check_sample
from spotmark.service import app as service

MODULES = "spotmark", "spotmark.formats", "spotmark.lab", "spotmark.stats"


def parameters(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if not each.name.startswith("_"):
            yield f"{name}({each.name})"
            if each.kind is each.POSITIONAL_OR_KEYWORD:
                yield f"{name}({each.name}) at {place}"
            if each.default is not each.empty:
                plain = isinstance(each.default, int | float | str | None)
                yield f"{name}({each.name}) defaults" + f" to {each.default!r}" * plain


def python():
    for module in map(import_module, MODULES):
        for name in getattr(module, "__all__", ()):
            yield (path := f"{module.__name__}.{name}")
            thing = getattr(module, name)
            if inspect.isclass(thing) and issubclass(thing, Exception):
                yield from (f"{path} is a {base.__name__}" for base in thing.__mro__[1:])
            elif inspect.isclass(thing):
                if name != "Stream" and not getattr(thing, "_is_protocol", False):
                    yield from parameters(path, thing)
                fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
                for member in {*dir(thing), *(each.name for each in fields)}:
                    if not member.startswith("_"):
                        yield f"{path}.{member}"
                        if callable(method := getattr(thing, member, None)):
                            yield from parameters(f"{path}.{member}", method)
            elif callable(thing):
                yield from parameters(path, thing)
    profile = spotmark.Profile("vllm", {"key": 987654})
    for each in profile, spotmark.Verifier(profile):
        yield from (f"spotmark.{type(each).__name__}.{n}" for n in vars(each) if n[0] != "_")


def commands(command=None, path="spotmark"):
    command = command or typer.main.get_command(app)
    yield f"$ {path}"
    hints = get_type_hints(command.callback) if command.callback else {}
    for each in command.params:
        kinds = hints.get(each.name), *get_args(hints.get(each.name))
        choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
        for option in each.opts + each.secondary_opts:
            yield f"$ {path} {option}"
            yield from [f"$ {path} {option} is optional"] * (not each.required)
            yield from (f"$ {path} {option} {choice}" for choice in choices)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def fields_of(path, value):
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{name}"
        yield from fields_of(
            f"{path}.{name}", inner[0] if isinstance(inner, list) and inner else inner
        )


def http():
    api = service.FastAPI()
    for router in service.routes.router, service.router, service.page.router:
        api.include_router(router)
    service.add_components(api)
    document = api.openapi()
    for route, methods in document["paths"].items():
        yield from (f"{method.upper()} {route}" for method in methods)
    for name, schema in document["components"]["schemas"].items():
        yield from (f"HTTP {name}.{field}" for field in schema.get("properties", ()))


def records():
    yield from fields_of("JSON result", check_sample()[0].result.to_dict(tokens=True))
    yield from (f"JSON scan row.{name}" for name in output.SCHEMA.names)
    kind = summary.summarize.__annotations__["return"]
    yield from (f"JSON scan summary.{each.name}" for each in dataclasses.fields(kind))


def surface():
    return sorted({*python(), *commands(), *http(), *records()})


if __name__ == "__main__":
    print(*surface(), sep="\n")
