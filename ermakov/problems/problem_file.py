"""The syntax of a problem file: TOML with a `[let]` table of names for use in formulas."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ermakov.core.errors import InputError
from ermakov.io.files import read_limited_bytes
from ermakov.problems.coefficients import formula

MAX_FILE_BYTES = 20_000_000  # bounds the time and memory of parsing
LITERAL_KEYS = ("equation", "table", "rule", "column", "sheet", "kind")  # these hold no formula


def parse_problem_file(path: Path, problem_keys: Collection[str]) -> dict[str, Any]:
    """Parse a problem file, and substitute the names of its `[let]` table into its formulas.

    Parameters
    ----------
    path : Path
    problem_keys : collection of str
        The valid top-level keys. One that is in `[let]` and is never used must be misplaced.

    Returns
    -------
    dict
        The content, without `let`.

    Raises
    ------
    InputError
        If the file is too large, is not TOML in UTF-8, or has an invalid definition.
    """
    content = read_limited_bytes(path, MAX_FILE_BYTES)
    if formula.TABLE_FILENAME_PATTERN.fullmatch(path.name):
        raise InputError(
            f'a problem is a TOML file, which may say gamma = {{ table = "{path.name}" }}'
        )
    try:
        data = tomllib.loads(re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{error}; formulas need quotes, and decimals a point") from None
    let_table = data.pop("let", {})
    return _substitute_names(data, _parse_definitions(let_table, data, problem_keys))


def _parse_definitions(
    let_table: object, data: dict[str, Any], problem_keys: Collection[str]
) -> dict[str, str]:
    """Return the formula for each name in `let_table`, which may use the names before it."""
    if not isinstance(let_table, dict):
        raise InputError(f"let must be a table of names; got {let_table!r:.60}")
    definitions: dict[str, str] = {}
    used_names = set(re.findall(r"\w+", str([*data.values(), *let_table.values()])))
    for name, value in let_table.items():
        if name in {*formula.FUNCTIONS, *formula.CONSTANTS, "t", "x"}:
            raise InputError(f"let: the name {name!r} is reserved in formulas; choose another")
        if isinstance(value, dict | list):
            raise InputError(
                f"let: {name} must be a number or a formula; got {value!r:.60}. To transform "
                "tabulated values, a table has convert as an optional key"
            )
        if name in problem_keys and name not in used_names:
            raise InputError(f"{name} stands below [let], where it is only a name; move it above")
        definitions[name] = _substitute_names(str(value), definitions)
    return definitions


def _substitute_names(value: Any, definitions: dict[str, str]) -> Any:
    """Replace each defined name by its parenthesized formula, in all strings within `value`."""
    if isinstance(value, dict):
        if "convert" in value:  # there, "value" is the tabulated value, even if [let] defines it
            definitions = {name: text for name, text in definitions.items() if name != "value"}
        return {
            key: item if key in LITERAL_KEYS else _substitute_names(item, definitions)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_substitute_names(item, definitions) for item in value]
    if not isinstance(value, str):
        return value

    def replace_name(match: re.Match[str]) -> str:
        return f"({definitions[match[0]]})" if match[0] in definitions else match[0]

    if len(value) <= formula.MAX_CHARACTER_COUNT:
        value = re.sub(r"\w+", replace_name, value)
    return value[: formula.MAX_CHARACTER_COUNT + 1]  # the parser rejects a truncated formula
