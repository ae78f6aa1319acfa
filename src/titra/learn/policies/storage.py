"""What a policy file holds."""

import os
from dataclasses import asdict, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from titra.arrays import Array
from titra.data.actions import MAX_ACTIONS, positions
from titra.data.copies import Grid
from titra.data.encoding import Encoder, StateColumn
from titra.data.names import Label
from titra.data.timing import Schedule
from titra.data.treatments import Regimen, Treatment
from titra.errors import PolicyFileError
from titra.learn.policies.fingerprints import Fingerprints, Hashes
from titra.learn.policies.parts import MAX_HOLD, Parts
from titra.learn.policies.requirement import Requirement, Step
from titra.learn.policies.scope import Scope, Usual
from titra.learn.rules.behaviour import BehaviourModel
from titra.learn.rules.deferring import Deferring
from titra.learn.rules.improvement import ActionValues
from titra.learn.rules.memory import Memory
from titra.learn.rules.network import Actor, Greedy
from titra.learn.rules.shelf import Rule, Shelf, require
from titra.sealed import FileKind
from titra.version import __version__

FORMAT = 4
# Those that may propose an action. A file with none of them holds a model of usual care.
RULES: tuple[type[Rule], ...] = ActionValues, Actor, Greedy
_FILE = FileKind(
    name="policy",
    entry="titra",
    newest_format=FORMAT,
    origin="the policy.titra of a study, or the output of a fit",
    error=PolicyFileError,
)


def to_bytes(policy: Parts) -> bytes:
    arrays: dict[str, Array] = {f"seen.{name}": it for name, it in policy.seen.exact._asdict().items()}
    about: dict[str, Any] = {
        "format": FORMAT,
        "written_by": __version__,
        "method": policy.method,
        "settings": dict(policy.settings),
        "actions": policy.actions,
        "discount": policy.discount,
        "hold": policy.hold,
        "encoder": asdict(policy.encoder),
        "restricted": policy.restricted,
        "seen": {"salt": policy.seen.salt},
    }
    if policy.seen.grid and policy.seen.coarse:
        about["seen"]["grid"] = policy.seen.grid._asdict()
        arrays |= {f"seen.coarse.{name}": it for name, it in policy.seen.coarse._asdict().items()}
    if policy.scope:
        columns = [it and it._asdict() for it in policy.scope.columns]
        about["scope"] = {"patients": policy.scope.patients, "columns": columns}
    if policy.schedule:
        about["schedule"] = policy.schedule._asdict()
    if policy.regimen:
        about["treatments"] = [it._asdict() for it in policy.regimen.parts]
    if policy.requirement:
        about["requirement"] = {"text": policy.requirement.text, "steps": policy.requirement.steps}
    if policy.use:
        about["use"] = dict(policy.use)
        arrays |= {f"use.{name}": array for name, array in policy.use_arrays.items()}
    if policy.needs_previous:
        about["needs_previous"] = True
    policy.rule.store(shelf := Shelf(about, arrays))
    if policy.memory:
        policy.memory.store(shelf)
    return _FILE.seal(about, arrays)


def read_parts(path: str | os.PathLike[str]) -> Parts:
    return _FILE.open(path, _assemble)


def _column(about: dict[str, Any]) -> StateColumn:
    levels = None if about["levels"] is None else tuple(about["levels"])
    require(all(isinstance(level, str) for level in levels or ()))
    return StateColumn(str(about["name"]), levels, bool(about["has_rare_levels"]), bool(about.get("any_case")))


def _hashes(arrays: dict[str, Array], name: str) -> Hashes:
    contents, identified = hashes = Hashes(*(arrays[f"{name}.{it}"] for it in Hashes._fields))
    require(contents.dtype == identified.dtype == np.uint64 and contents.shape == identified.shape == (contents.size,))
    require(contents.size)
    return hashes


def _seen(about: dict[str, Any], arrays: dict[str, Array], encoder: Encoder) -> Fingerprints:
    salt = str(about["salt"])
    require(len(salt.encode()) <= blake2b.MAX_KEY_SIZE)
    if "grid" not in about:
        return Fingerprints(salt, _hashes(arrays, "seen"))
    widths, rows = {name: float(it) for name, it in dict(about["grid"]["widths"]).items()}, int(about["grid"]["rows"])
    require(0 < rows < 100 and widths.keys() <= {it.name for it in encoder.columns})
    require(all(0 < it < np.inf for it in widths.values()))
    return Fingerprints(salt, _hashes(arrays, "seen"), Grid(widths, rows), _hashes(arrays, "seen.coarse"))


def _usual(about: dict[str, Any]) -> Usual:
    parts: list[Any] = [tuple(map(float, about[name])) for name in Usual._fields]
    require([len(it) for it in parts] == [2, 3, 2, 2, 2] and np.isfinite(np.concatenate(parts)).all())
    return Usual(*parts)


def _scope(about: dict[str, Any], encoder: Encoder) -> Scope:
    columns = tuple(None if it is None else _usual(it) for it in about["columns"])
    require(0 < int(about["patients"]) < 2**53)
    require(all(column.width for column, usual in zip(encoder.columns, columns, strict=True) if usual))
    return Scope(encoder, int(about["patients"]), columns)


def _schedule(about: dict[str, Any]) -> Schedule:
    require(about["times"])
    return Schedule(tuple(map(float, about["times"])), float(about["end"]))


def _treatment(about: dict[str, Any]) -> Treatment:
    levels, edges = tuple(about["levels"]), None if about["edges"] is None else tuple(map(float, about["edges"]))
    require(all(isinstance(it, Label) for it in levels) and (edges is None or len(edges) == len(levels) - 1))
    return Treatment(str(about["name"]), levels, edges, bool(about["continuous"]))


def _regimen(about: list[dict[str, Any]], actions: tuple[Label, ...]) -> Regimen:
    regimen = Regimen(tuple(map(_treatment, about)))
    require(regimen.parts and (positions(actions, regimen.labels) >= 0).all())
    return regimen


def _requirement(about: dict[str, Any], encoder: Encoder, actions: int) -> Requirement:
    requirement = Requirement(str(about["text"]), tuple(Step(name, tuple(its)) for name, its in about["steps"]))
    require(requirement.is_sound(encoder.width, actions))
    return requirement


def _assemble(about: dict[str, Any], arrays: dict[str, Array]) -> Parts:
    """Build the policy, checking everything that a compiled kernel will index with."""
    actions, restricted = tuple(about["actions"]), tuple(map(int, about["restricted"]))
    encoder = Encoder(tuple(map(_column, about["encoder"]["columns"])), bool(about["encoder"]["step"]))
    require(0 < len(actions) <= MAX_ACTIONS and all(isinstance(label, Label) for label in actions))
    require(all(0 <= code < len(actions) for code in restricted))
    require(1 <= about["hold"] <= MAX_HOLD and 0 <= about["discount"] <= 1)
    needs_previous, shelf = bool(about.get("needs_previous")), Shelf(about, arrays, encoder.width, len(actions))
    memory = Memory.stored(shelf) if "memory" in about else None
    require(needs_previous or not memory)
    features = encoder.width + len(restricted) + needs_previous * len(actions) + (memory.width if memory else 0)
    shelf = replace(shelf, features=features)
    rule = next((kind.stored(shelf) for kind in RULES if kind.entry in about), None)
    if Deferring.entry in about:
        rule = replace(Deferring.stored(shelf), proposer=rule)
    return Parts(
        method=str(about["method"]),
        settings=dict(about["settings"]),
        actions=actions,
        discount=float(about["discount"]),
        hold=int(about["hold"]),
        encoder=encoder,
        restricted=restricted,
        rule=rule or BehaviourModel.stored(shelf),
        seen=_seen(about["seen"], arrays, encoder),
        scope=_scope(about["scope"], encoder) if "scope" in about else None,
        schedule=_schedule(about["schedule"]) if "schedule" in about else None,
        needs_previous=needs_previous,
        memory=memory,
        regimen=_regimen(about["treatments"], actions) if "treatments" in about else None,
        requirement=_requirement(about["requirement"], encoder, len(actions)) if "requirement" in about else None,
        use=dict(about.get("use", {})),
        use_arrays={name.removeprefix("use."): array for name, array in arrays.items() if name.startswith("use.")},
    )
