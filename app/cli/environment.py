"""Reading and overriding `CUTLINE_*` variables.

`Settings` ignores the case of their names, and skips empty values. The commands must do the same, or they
would disagree with the server about which upstream and key are configured.
"""

import os
from collections.abc import Mapping, MutableMapping


def is_setting(name: str) -> bool:
    return name.upper().startswith("CUTLINE_")


def settings_in(variables: Mapping[str, str | None]) -> dict[str, str]:
    """Return the `CUTLINE_*` variables that have a value, with their names in upper case."""
    return {name.upper(): value for name, value in variables.items() if value and is_setting(name)}


def exported_setting(name: str) -> str | None:
    """Return the value of a setting in the environment. `name` must be in upper case."""
    return settings_in(os.environ).get(name)


def override(variables: MutableMapping[str, str], settings: Mapping[str, str]) -> None:
    """Set some settings, and remove the variables that spell their names in another case."""
    for name in [name for name in variables if name.upper() in settings]:
        del variables[name]
    variables.update(settings)
