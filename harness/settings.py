"""The base of every typed group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from harness.errors import InputError, unknown_name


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
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc']))}={problem['input']!r}: {problem['msg']}"
                if problem["loc"]
                else problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            ]
            raise InputError(f"Bad setting of {owner}: {'; '.join(problems)}") from None


def as_list(value: Any) -> list[Any]:
    """An argument that takes nothing, one value or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set) else [value]
