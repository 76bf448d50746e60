"""The base of every typed group of settings."""

import os
import reprlib
from collections.abc import Iterator, KeysView, Mapping
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from harness.errors import InputError, unknown_name

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 200


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _name_or_class(value: Any) -> str | type:
    if not (value and isinstance(value, str | type)):
        raise ValueError("give a name, file.py:Class or a class")
    return value


Values = dict[str, Any]
"""Settings by name, as a user gave them or as JSON holds them."""
FileName = Annotated[str, BeforeValidator(_path_as_text), Field(min_length=1)]
ClassName = Annotated[str | type, PlainValidator(_name_or_class)]
"""A built-in name, `file.py:Class`, or from Python the class itself."""


class Settings(BaseModel):
    """Immutable and validated. The string under a field is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str) -> Self:
        """Validate what a user gave for `owner`, raising an error that they can act on."""
        for key in values:
            if key not in cls.model_fields:
                raise unknown_name(f"setting of {owner}", str(key), cls.model_fields)
        try:
            return cls.model_validate({key: cls._typed(key, value) for key, value in values.items()})
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc']))}={_SHORT.repr(problem['input'])}: "
                f"{problem['msg'].removeprefix('Value error, ')}"
                if problem["loc"]
                else problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            ]
            raise InputError(f"Bad setting of {owner}: {'; '.join(problems)}") from None

    @classmethod
    def _typed(cls, key: str, value: object) -> object:
        """A command line has only text, in which None is a word. A choice may be in any letter case."""
        annotation = cls.model_fields[key].annotation
        types = get_args(annotation)
        choices = [
            word for each in (annotation, *types) if get_origin(each) is Literal for word in get_args(each)
        ]
        if isinstance(value, str) and value not in choices and value.strip().lower() in choices:
            return value.strip().lower()
        is_optional_number = type(None) in types and set(types) <= {int, float, bool, type(None)}
        if is_optional_number and isinstance(value, str) and value.strip().lower() in ("none", "null"):
            return None
        return value


def as_list(value: Any) -> list[Any]:
    """An argument that takes nothing, one value or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | range | KeysView | Iterator) else [value]


def without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given."""
    return {key: value for key, value in values.items() if value is not None}
