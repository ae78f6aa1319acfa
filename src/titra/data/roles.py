"""Which of a table's columns plays which part."""

from collections.abc import Collection, Mapping, Sequence

from titra.data.names import name_key
from titra.data.table import Table
from titra.errors import SettingError


def spellings(given: str | Sequence[str]) -> list[str]:
    """Every name that an option may mean, before the table's columns are known."""
    items = [given] if isinstance(given, str) else list(given)
    return [*items, *",".join(items).split(",")]


def named(table: Table, given: str | Sequence[str], option: str, remedy: str | None = None) -> list[str]:
    """The columns that an option lists. An item may hold several, with commas between them."""
    items = [given] if isinstance(given, str) else given
    names = [name for item in items for name in ([item] if table.find(item) else item.split(","))]
    return list(dict.fromkeys(table.require(name, remedy or f"Check {option}.") for name in names))


def treatment_columns(
    table: Table, action: str | Sequence[str], doses: str | Sequence[str]
) -> tuple[list[str], list[str]]:
    """All of them, and those that are amounts. Doses alone need no `action`."""
    amounts = named(table, doses, "--doses")
    if amounts and action == "action" and not table.find("action"):
        return amounts, amounts
    if not (names := named(table, action, "--action", "Name the column of treatments with --action.")):
        raise SettingError("Name at least one column of treatments with --action.")
    if strays := [it for it in amounts if it not in names]:
        raise SettingError(f"--doses names {strays[0]!r}, which is not a treatment. Add it to --action.")
    return names, amounts


def outcome_columns(table: Table, reward: str, timed: Mapping[str, str | None]) -> dict[str, str]:
    """By role: the reward, or else the event and what goes with it."""
    if not timed["event"]:
        return {"reward": table.require(reward, "Name the column of rewards with --reward, or an event with --event.")}
    return {role: table.require(it, f"Check --{role.replace('_', '-')}.") for role, it in timed.items() if it}


def optional_columns(
    table: Table, wanted: Mapping[str, str | None], ignored: Collection[str], taken: Mapping[str, str]
) -> dict[str, str]:
    """By role: the column that was named for it, or else one of the role's own name that has no other use."""
    found = {}
    for role, name in wanted.items():
        if name is not None:
            found[role] = table.require(name, f"Check --{role}.")
        elif (name := table.find(role)) and name not in (*ignored, *taken.values(), *found.values()):
            found[role] = name
    return found


def require_distinct(table: Table, treatments: list[str], further: list[str], roles: Mapping[str, str]) -> None:
    others = [*further, *(name for role, name in roles.items() if role != "action")]
    if twice := [name for name in treatments if name in others]:
        raise SettingError(f"{table.source}: the column {twice[0]!r} cannot be the action and something else.")
    if roles.get("follow_up", 0) == roles.get("time"):
        raise SettingError(f"{table.source}: {roles['time']!r} cannot both order the rows and be the follow-up.")


def state_columns(
    table: Table, listed: list[str], ignored: list[str], unknowable: Collection[str | None], reserved: Collection[str]
) -> list[str]:
    """Those `listed`, or else all that have no other use. The `unknowable` ones follow the decision."""
    if late := [name for name in listed if name in unknowable]:
        raise SettingError(
            f"--state names {late[0]!r}, which is a treatment or an outcome, and is not known before the decision."
        )
    names = listed or [name for name in table.cells if name not in (*reserved, *unknowable)]
    # Sorted, so that the order of a file's columns changes nothing.
    return sorted((name for name in names if name not in ignored), key=name_key)
