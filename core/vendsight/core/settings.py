"""Settings from one TOML file, overridden by the environment, overridden by the command line."""

import os
import sys
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from vendsight.core.errors import InputError, describe_invalid

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Section(BaseModel):
    """A table of a settings file."""

    model_config = ConfigDict(extra="forbid")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(extra="forbid", env_nested_delimiter="__")

    home: Path

    @field_validator("home")
    @classmethod
    def _expanded_home(cls, home: Path) -> Path:
        return home.expanduser()


S = TypeVar("S", bound=Settings)


def default_home() -> Path:
    return Path(os.environ.get("VENDSIGHT_HOME") or Path.home() / ".vendsight")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vendsight"


def load_settings(kind: type[S], path: Path | None, **given: Any) -> S:
    """Unknown keys are refused, in the file and in the environment: a typo must not pass for a default."""
    prefix = kind.model_config["env_prefix"]
    for variable in os.environ:
        key = variable.removeprefix(prefix).split("__")[0].lower()
        if variable.startswith(prefix) and key not in kind.model_fields:
            raise InputError(f"{variable}: unknown key; the keys are {', '.join(kind.model_fields)}")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not UTF-8 TOML ({error})") from None
    try:
        values = _merged(values, EnvSettingsSource(kind)())
        return kind(**_merged(values, {key: value for key, value in given.items() if value is not None}))
    except ValidationError as error:
        raise InputError(f"{path or 'settings'}: {describe_invalid(error)}") from None
    except SettingsError as error:
        raise InputError(f"{prefix}*: {error}") from None


def load_home_settings(kind: type[S], usual_name: str, config: Path | None, home: Path | None, **given: Any) -> S:
    """With no file named, the usual one in the role's own folder is read if it is there."""
    usual = load_settings(kind, None, home=home).home / usual_name
    return load_settings(kind, config or (usual if usual.exists() else None), home=home, **given)


def _merged(low: dict[str, Any], high: dict[str, Any]) -> dict[str, Any]:
    tables = {key for key in low.keys() & high.keys() if isinstance(low[key], dict) and isinstance(high[key], dict)}
    return low | high | {key: _merged(low[key], high[key]) for key in tables}
