"""Settings, each declared once. ROS parameters, command options and the manual derive from that."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from hmnet_ros.errors import SettingError

Value = TypeVar("Value", bool, int, float, str)


@dataclass(frozen=True)
class Declaration:
    """One setting. Its type is that of its default."""

    default: bool | int | float | str
    description: str
    unit: str = ""
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = False
    """Whether the value can be changed while a node runs."""

    @property
    def allowed(self) -> str:
        """The allowed values, in words."""
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.limits:
            kind = "a whole number" if type(self.default) is int else "a number"
            return f"{kind} from {self.limits[0]:.16g} to {self.limits[1]:.16g} {self.unit}".strip()
        return "true or false" if type(self.default) is bool else "text"

    @property
    def default_text(self) -> str:
        return str(self.default).lower() if isinstance(self.default, bool) else str(self.default)

    def parse(self, name: str, text: str) -> Any:
        """Convert the text of a command option or a launch argument, and check the value."""
        value: object = text
        with suppress(ValueError, KeyError):
            kind = type(self.default)
            value = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
        return self.check(name, value)

    def check(self, name: str, value: object) -> Any:
        """The value in its proper type. Raises :class:`SettingError` if it is not allowed."""
        kind = type(self.default)
        checked: Any = float(value) if kind is float and type(value) is int else value
        if (
            not isinstance(checked, kind)
            or isinstance(checked, bool) != (kind is bool)
            or (self.choices and checked not in self.choices)
            or (self.limits and not self.limits[0] <= checked <= self.limits[1])  # type: ignore[operator]
        ):
            raise SettingError(f"{name} must be {self.allowed}, not {value!r}")
        return checked


def setting(
    default: Value,
    description: str,
    unit: str = "",
    limits: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    live: bool = False,
) -> Value:
    """Declare a field of a :class:`Settings` dataclass."""
    declaration = Declaration(default, description, unit, limits, choices, live)
    return field(default=default, metadata={"declaration": declaration})


@dataclass(frozen=True)
class Settings:
    """Base of the dataclasses whose fields are made by :func:`setting`. Checks every value."""

    def __post_init__(self) -> None:
        for name, declaration in self.declarations().items():
            object.__setattr__(self, name, declaration.check(name, getattr(self, name)))

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {f.name: f.metadata["declaration"] for f in fields(cls)}
