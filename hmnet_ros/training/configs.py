"""Recipes as YAML files: the bundled ones by name, and the user's own by path."""

from __future__ import annotations

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from hmnet_ros.errors import SettingError, reraise
from hmnet_ros.training.recipe import Recipe

CONFIGS = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}


def read_config(name: str) -> dict[str, Any]:
    """The settings that a config gives, checked. Raises :class:`SettingError` with the cause."""
    path = CONFIGS.get(name) or Path(name).expanduser()
    if not path.is_file():
        raise SettingError(f"the config {name} is neither a file nor one of {', '.join(CONFIGS)}")
    with reraise(SettingError, f"{path} is not YAML", yaml.YAMLError):
        document = yaml.compose(path.read_bytes())  # as text, since YAML takes 2e-4 for a word
    if not isinstance(document, yaml.MappingNode):
        raise SettingError(f"{path} must hold lines such as `batch: 16`")
    declarations, settings = Recipe.declarations(), {}
    for key, value in document.value:
        setting = str(key.value).replace("-", "_")
        where = f"{path}, line {key.start_mark.line + 1}: {setting}"
        if setting not in declarations:
            hint = "".join(
                f"; did you mean {near}?" for near in get_close_matches(setting, declarations, 1)
            )
            raise SettingError(f"{where} is not a setting{hint}")
        if setting in settings or not isinstance(value, yaml.ScalarNode):
            raise SettingError(f"{where} must have one value, and appear once")
        settings[setting] = declarations[setting].parse(where, value.value)
    return settings
