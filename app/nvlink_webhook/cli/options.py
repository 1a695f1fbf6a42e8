"""Command-line options made from a settings class, so that each is declared once."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic import BeforeValidator, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from nvlink_webhook.model.names import ENV_PREFIX


class Settings(BaseSettings):
    """The base of each command's options. A field's docstring becomes its option's help text."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_ignore_empty=True,
        use_attribute_docstrings=True,
        frozen=True,
        allow_inf_nan=False,
    )


@dataclass(frozen=True)
class Short:
    """Annotates a field with its one-letter option."""

    flag: str


def _split(value: str | tuple[str, ...]) -> tuple[str, ...]:
    text = value if isinstance(value, str) else ",".join(value)
    return tuple(dict.fromkeys(item.strip() for item in text.split(",") if item.strip()))


T = TypeVar("T")
S = TypeVar("S", bound=Settings)
CommaSeparated = Annotated[tuple[T, ...], NoDecode, BeforeValidator(_split)]


def options(model: type[S]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each field, and call it with the validated settings first."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**parameters: Any) -> None:
            given = {name: value for name in model.model_fields if (value := parameters.pop(name)) not in (None, ())}
            try:
                settings = model(**given)
            except ValidationError as error:
                raise click.UsageError("\n".join(_explain(each, given) for each in error.errors())) from None
            command(settings, **parameters)

        decorated: Callable[..., None] = run
        for name, field in reversed(model.model_fields.items()):
            decorated = _option(name, field)(decorated)
        return decorated

    return decorate


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _option(name: str, field: FieldInfo) -> Callable[[Callable[..., None]], Callable[..., None]]:
    kind, text = field.annotation, " ".join((field.description or "").split())
    short = [each.flag for each in field.metadata if isinstance(each, Short)]
    if kind is bool:
        negative = f"/{flag('no_' + name)}" if field.default else ""
        return click.option(flag(name) + negative, *short, name, is_flag=True, default=None, help=text)
    is_list = get_origin(kind) is tuple
    if default := ",".join(field.default) if is_list else field.default:
        text += f"  [default: {default}]"
    return click.option(flag(name), *short, name, multiple=is_list, metavar=_metavar(kind), help=text)


def _metavar(kind: object) -> str:
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    if get_origin(kind) is tuple:
        return "A,B"
    if kind in (int, float):
        return "N"
    return "PATH" if "Path" in str(kind) or kind is Path else "NAME"


def _explain(error: Any, given: dict[str, Any]) -> str:
    cause = str(error["msg"]).removeprefix("Value error, ")
    if not error["loc"]:
        return cause
    name = error["loc"][0]
    return f"{flag(name) if name in given else ENV_PREFIX + name.upper()} is {str(error['input'])!r}: {cause}"
