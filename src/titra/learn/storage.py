"""What a policy file holds."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from titra.arrays import Array, Floats
from titra.data.actions import MAX_ACTIONS, positions
from titra.data.copies import Grid
from titra.data.encoding import Encoder, StateColumn
from titra.data.names import Label
from titra.data.timing import Schedule
from titra.data.treatments import Regimen, Treatment
from titra.errors import PolicyFileError
from titra.forest.trees import Trees
from titra.learn.behaviour import MOST_POWER, BehaviourModel
from titra.learn.deferring import Deferring, Rule
from titra.learn.fingerprints import Fingerprints, Hashes
from titra.learn.history import OF_READINGS, RUNNING, Summary
from titra.learn.improvement import ActionValues, Caution, Layer
from titra.learn.memory import Memory, Recurrence
from titra.learn.network import Actor, Greedy, Layers, Scaler
from titra.learn.policy import MAX_HOLD, Policy
from titra.learn.requirement import Requirement, Step
from titra.learn.scope import Scope, Usual
from titra.learn.slopes import Slopes
from titra.sealed import FileKind
from titra.version import __version__

FORMAT = 4
_FILE = FileKind(
    name="policy",
    entry="titra",
    newest_format=FORMAT,
    origin="the policy.titra of a study, or the output of a fit",
    error=PolicyFileError,
)


def to_bytes(policy: Policy) -> bytes:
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
    if memory := policy.memory:
        about["memory"] = {"summaries": memory.summaries, "network": bool(memory.network)}
        if memory.network:
            arrays |= _network_arrays(memory.network.scaler, "memory.scaler", memory=memory.network.layers)
    rule: object = policy.rule
    usual_care = rule if isinstance(rule, BehaviourModel) else getattr(rule, "usual_care", None)
    if usual_care:
        about["usual_care"] = {"prior": usual_care.prior.tolist(), "power": usual_care.power}
        arrays |= forest_arrays("usual_care", usual_care.trees, usual_care.counts)
    if isinstance(rule, Deferring):
        about["defers"], rule = asdict(rule.caution), rule.proposer
    if isinstance(rule, ActionValues) and not rule.regressors:
        shrinkages = [layer.shrinkage for layer in rule.layers]
        about["values"] = {"shrinkages": shrinkages, "resolution": rule.resolution} | asdict(rule.caution)
        for index, layer in enumerate(rule.layers):
            arrays |= forest_arrays(f"values.{index}", layer.trees, layer.table)
        if slopes := rule.slopes:
            about["slopes"] = {"forest_share": slopes.forest_share}
            arrays |= _network_arrays(slopes.scaler)
            arrays |= {"slopes.weights": np.ascontiguousarray(slopes.weights), "slopes.variance": slopes.variance}
    elif isinstance(rule, Actor):
        about["actor"] = {"first": len(rule.first), "second": len(rule.second), "outputs": rule.outputs.tolist()}
        arrays |= _network_arrays(rule.scaler, first=rule.first, second=rule.second)
    elif isinstance(rule, Greedy):
        about["greedy"] = {"q": len(rule.values), "imitation": len(rule.imitation), "threshold": rule.threshold}
        arrays |= _network_arrays(rule.scaler, q=rule.values, imitation=rule.imitation)
    elif rule not in (None, usual_care):
        raise PolicyFileError(
            "A policy on another library's regressor lives in memory only, because storing it would need a "
            "pickle. Fit without `regressor` to get one that can be saved."
        )
    return _FILE.seal(about, arrays)


def forest_arrays(name: str, trees: Trees, table: Floats) -> dict[str, Array]:
    return {f"{name}.nodes": trees.nodes, f"{name}.roots": trees.roots, f"{name}.table": table}


def stored_forest(arrays: Mapping[str, Array], name: str, features: int, width: int) -> tuple[Trees, Floats]:
    """What `forest_arrays` wrote. Raises ValueError unless the kernels can safely walk it."""
    trees, table = Trees(arrays[f"{name}.nodes"], arrays[f"{name}.roots"]), arrays[f"{name}.table"]
    _require(trees.is_sound(features))
    _require(table.dtype == np.float32 and table.shape == (trees.leaf_count, width) and np.isfinite(table).all())
    return trees, table


def _network_arrays(scaler: Scaler, prefix: str = "scaler", **networks: Layers) -> dict[str, Array]:
    arrays = {f"{prefix}.{name}": array for name, array in vars(scaler).items()}
    for name, layers in networks.items():
        for index, (weights, bias) in enumerate(layers):
            arrays |= {f"{name}.{index}.weights": weights, f"{name}.{index}.bias": bias}
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def load(path: str | os.PathLike[str]) -> Policy:
    """Open a policy that this or any earlier release of titra saved. No code in the file is run.

    Parameters
    ----------
    path : path
        A file from `Policy.save`, or a study's policy.titra.

    Returns
    -------
    Policy

    Raises
    ------
    PolicyFileError
        If the file is damaged, is no policy, or needs a later release.
    """
    return _FILE.open(path, _assemble)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("inconsistent contents")


def _network(arrays: dict[str, Array], name: str, depth: int, inputs: int | tuple[int, ...]) -> Layers:
    """`inputs` is the first layer's width, or else each one's."""
    layers = [(arrays[f"{name}.{at}.weights"], arrays[f"{name}.{at}.bias"]) for at in range(depth)]
    for at, (weights, bias) in enumerate(layers):
        _require(weights.dtype == bias.dtype == np.float32 and np.isfinite(weights).all() and np.isfinite(bias).all())
        width = inputs[at] if isinstance(inputs, tuple) else len(layers[at - 1][1]) if at else inputs
        _require(bias.ndim == 1 and weights.shape == (len(bias), width))
    return layers


def _scaler(arrays: dict[str, Array], features: int, prefix: str = "scaler") -> Scaler:
    scaler = Scaler(*(arrays[f"{prefix}.{name}"] for name in ("centre", "spread", "gappy")))
    _require(scaler.centre.shape == scaler.spread.shape == (features,))
    _require(np.isfinite(scaler.centre).all() and (scaler.spread > 0).all())
    _require(scaler.gappy.dtype == np.int64 and scaler.gappy.ndim == 1 and np.isin(scaler.gappy, range(features)).all())
    return scaler


def _greedy(about: dict[str, Any], arrays: dict[str, Array], scaler: Scaler, actions: int) -> Greedy:
    q, imitation = (_network(arrays, name, about[name], scaler.width) for name in ("q", "imitation"))
    _require(q and all(len(layers[-1][1]) == actions for layers in (q, imitation) if layers))
    _require(0 <= about["threshold"] <= (1 if imitation else 0))
    return Greedy(scaler, q, imitation, float(about["threshold"]))


def _actor(about: dict[str, Any], arrays: dict[str, Array], scaler: Scaler, actions: int) -> Actor:
    first = _network(arrays, "first", about["first"], scaler.width)
    second = _network(arrays, "second", about["second"], scaler.width + 1)
    outputs, count = np.array(about["outputs"]), len(first[-1][1]) * (len(second[-1][1]) if second else 1)
    _require(outputs.dtype.kind == "i" and outputs.shape == (actions,) and count <= MAX_ACTIONS)
    _require(np.isin(outputs, range(count)).all())
    return Actor(scaler, first, outputs, second)


def _slopes(about: dict[str, Any], arrays: dict[str, Array], scaler: Scaler, actions: int) -> Slopes:
    slopes = Slopes(scaler, arrays["slopes.weights"], arrays["slopes.variance"], float(about["forest_share"]))
    _require(slopes.weights.shape == (actions, scaler.width + 1) and slopes.variance.shape == (actions,))
    _require(np.isfinite(slopes.weights).all() and np.isfinite(slopes.variance).all() and 0 <= slopes.forest_share <= 1)
    return slopes


def _memory(about: dict[str, Any], arrays: dict[str, Array], readings: int, actions: int) -> Memory:
    summaries = tuple(Summary(int(kind), int(of)) for kind, of in about["summaries"])
    _require(
        all(kind in RUNNING and 0 <= of < (readings if kind in OF_READINGS else actions) for kind, of in summaries)
    )
    if not about["network"]:
        return Memory(summaries)
    scaler, units = _scaler(arrays, readings + actions, "memory.scaler"), arrays["memory.1.bias"].size
    layers = _network(arrays, "memory", 3, (scaler.width + units, scaler.width + units, units))
    _require(units and [len(bias) for _, bias in layers] == [2 * units, units, actions])
    return Memory(summaries, Recurrence(scaler, layers))


def _caution(about: dict[str, Any]) -> Caution:
    return Caution(float(about["margin"]), float(about["min_probability"]), float(about.get("min_share", 0)))


def _column(about: dict[str, Any]) -> StateColumn:
    levels = None if about["levels"] is None else tuple(about["levels"])
    _require(all(isinstance(level, str) for level in levels or ()))
    return StateColumn(str(about["name"]), levels, bool(about["has_rare_levels"]), bool(about.get("any_case")))


def _hashes(arrays: dict[str, Array], name: str) -> Hashes:
    contents, identified = hashes = Hashes(*(arrays[f"{name}.{it}"] for it in Hashes._fields))
    _require(contents.dtype == identified.dtype == np.uint64 and contents.shape == identified.shape == (contents.size,))
    _require(contents.size)
    return hashes


def _seen(about: dict[str, Any], arrays: dict[str, Array], encoder: Encoder) -> Fingerprints:
    salt = str(about["salt"])
    _require(len(salt.encode()) <= blake2b.MAX_KEY_SIZE)
    if "grid" not in about:
        return Fingerprints(salt, _hashes(arrays, "seen"))
    widths, rows = {name: float(it) for name, it in dict(about["grid"]["widths"]).items()}, int(about["grid"]["rows"])
    _require(0 < rows < 100 and widths.keys() <= {it.name for it in encoder.columns})
    _require(all(0 < it < np.inf for it in widths.values()))
    return Fingerprints(salt, _hashes(arrays, "seen"), Grid(widths, rows), _hashes(arrays, "seen.coarse"))


def _usual(about: dict[str, Any]) -> Usual:
    parts: list[Any] = [tuple(map(float, about[name])) for name in Usual._fields]
    _require([len(it) for it in parts] == [2, 3, 2, 2, 2] and np.isfinite(np.concatenate(parts)).all())
    return Usual(*parts)


def _scope(about: dict[str, Any], encoder: Encoder) -> Scope:
    columns = tuple(None if it is None else _usual(it) for it in about["columns"])
    _require(int(about["patients"]) > 0)
    _require(all(column.width for column, usual in zip(encoder.columns, columns, strict=True) if usual))
    return Scope(encoder, int(about["patients"]), columns)


def _schedule(about: dict[str, Any]) -> Schedule:
    _require(about["times"])
    return Schedule(tuple(map(float, about["times"])), float(about["end"]))


def _treatment(about: dict[str, Any]) -> Treatment:
    levels, edges = tuple(about["levels"]), None if about["edges"] is None else tuple(map(float, about["edges"]))
    _require(all(isinstance(it, Label) for it in levels) and (edges is None or len(edges) == len(levels) - 1))
    return Treatment(str(about["name"]), levels, edges, bool(about["continuous"]))


def _regimen(about: list[dict[str, Any]], actions: tuple[Label, ...]) -> Regimen:
    regimen = Regimen(tuple(map(_treatment, about)))
    _require(regimen.parts and (positions(actions, regimen.labels) >= 0).all())
    return regimen


def _requirement(about: dict[str, Any], encoder: Encoder, actions: int) -> Requirement:
    requirement = Requirement(str(about["text"]), tuple(Step(name, tuple(its)) for name, its in about["steps"]))
    _require(requirement.is_sound(encoder.width, actions))
    return requirement


def _assemble(about: dict[str, Any], arrays: dict[str, Array]) -> Policy:
    """Build the policy, checking everything that a compiled kernel will index with."""
    actions, restricted = tuple(about["actions"]), tuple(map(int, about["restricted"]))
    encoder = Encoder(tuple(map(_column, about["encoder"]["columns"])), bool(about["encoder"]["step"]))
    _require(0 < len(actions) <= MAX_ACTIONS and all(isinstance(label, Label) for label in actions))
    _require(all(0 <= code < len(actions) for code in restricted))
    _require(1 <= about["hold"] <= MAX_HOLD and 0 <= about["discount"] <= 1)
    needs_previous, defers = bool(about.get("needs_previous")), "defers" in about
    memory = _memory(about["memory"], arrays, encoder.width, len(actions)) if "memory" in about else None
    _require(needs_previous or not memory)
    features = encoder.width + len(restricted) + needs_previous * len(actions) + (memory.width if memory else 0)

    def forest(name: str, width: int) -> tuple[Trees, Floats]:
        return stored_forest(arrays, name, features, width)

    usual_care: BehaviourModel | None = None
    rule: Rule | None = None
    for name, read in (("actor", _actor), ("greedy", _greedy)):
        if name in about:
            rule = read(about[name], arrays, _scaler(arrays, features), len(actions))
    if "usual_care" in about:
        prior = np.array(about["usual_care"]["prior"], float).reshape(len(actions))
        usual_care = BehaviourModel(*forest("usual_care", len(actions)), prior, float(about["usual_care"]["power"]))
        _require(all(np.all((it >= 0) & (it < np.inf)) for it in (prior, usual_care.counts)))
        _require(0 <= usual_care.power <= MOST_POWER)
    if "values" in about:
        values = about["values"]
        layers = tuple(
            Layer(*forest(f"values.{index}", 2 * len(actions)), float(shrinkage))
            for index, shrinkage in enumerate(values["shrinkages"])
        )
        _require(layers)
        rule = ActionValues(layers, float(values["resolution"]), _caution(values), None if defers else usual_care)
        if "slopes" in about:
            _require(defers)
            rule = replace(rule, slopes=_slopes(about["slopes"], arrays, _scaler(arrays, features), len(actions)))
    if defers:
        if usual_care is None:
            raise ValueError("no model of usual care")
        rule = Deferring(usual_care, rule, _caution(about["defers"]))
    if (chosen := rule or usual_care) is None:
        raise ValueError("no model")
    return Policy(
        method=str(about["method"]),
        settings=dict(about["settings"]),
        actions=actions,
        discount=float(about["discount"]),
        hold=int(about["hold"]),
        encoder=encoder,
        restricted=restricted,
        rule=chosen,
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
