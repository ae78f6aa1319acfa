"""How well the default gait model does on a folder of walks, such as the one that `titra gait download` writes."""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import titra_cost

from titra import gait
from titra.gait.baselines import arfima, autoregressive
from titra.gait.features import all_features, variation
from titra.gait.pooled.fitting import fit_model
from titra.gait.pooled.halves import first_half, halves
from titra.gait.pooled.held_out import forecasts, scored
from titra.gait.pooled.likelihood import Posterior
from titra.gait.pooled.model import PooledModel, Walker
from titra.gait.roles import Role, assign
from titra.gait.walks.walk import Walk

METHODS = "network", "ar1", "arfima", "arfima1", "median", "own", "blend"
WALKS, HERTZ, STRIDES_BETWEEN_TURNS = 20, 300, 60


def read_roles(options: argparse.Namespace) -> list[Role]:
    roles, _ = assign(gait.read(options.folder, foot=options.foot), {"healthy": None, "patients": options.patients})
    return [role.cut(lambda strides: strides[: options.strides]) for role in roles]


def held_out(options: argparse.Namespace) -> None:
    """The report's test, seed by seed."""
    print("| Seed | Group |", " | ".join(METHODS), "| Below AR(1) | Below the better ARFIMA | Intervals hold |")
    roles = read_roles(options)
    for seed in options.seeds:
        found = forecasts(roles, seed)
        for role in roles:
            table, _ = scored(role, found)
            error = {method: table["methods"][method]["error"] for method in METHODS}
            gains = (1 - error["network"] / rival for rival in (error["ar1"], min(error["arfima"], error["arfima1"])))
            cells = [
                *(f"{value:.3f}" for value in error.values()),
                *(f"{it:.1%}" for it in (*gains, table["coverage"])),
            ]
            print(f"| {seed} | {role.walks[0].group} |", " | ".join(cells), "|", flush=True)


def single_walks(options: argparse.Namespace) -> None:
    """The error of one simulated walk, where the report takes the median of many. This favours too little spread."""
    roles, random = read_roles(options), np.random.default_rng(options.seeds[0])
    model = fit_model([role.cut(first_half) for role in roles], {})
    for role in roles:
        pairs = {walk.subject: pair for walk in role.walks if (pair := halves(walk.usable))}
        observed = np.array([all_features(second) for _, second in pairs.values()])
        scale, errors = role.scale_of(observed), {}
        for (subject, (first, second)), real in zip(pairs.items(), observed, strict=True):
            length = len(second)
            walks = {
                "network": [model.simulate(subject, length, seed=seed) for seed in range(WALKS)],
                "with uncertainty": [model.simulate(subject, length, seed=at, uncertainty=True) for at in range(WALKS)],
                "ar1": autoregressive(first, length, WALKS, random),
                "arfima": arfima(first, length, WALKS, random, order=0),
                "arfima1": arfima(first, length, WALKS, random, order=1),
            }
            for method, rows in walks.items():
                errors.setdefault(method, []).append(np.abs(all_features(np.array(rows)) - real) / scale)
        print(role.walks[0].group, {method: round(float(np.mean(found)), 3) for method, found in errors.items()})


def treatments(options: argparse.Namespace) -> None:
    """All by simulation, with one walk for each subject and seed."""
    healthy, patients = roles = read_roles(options)
    model = fit_model(roles, {})
    level = model.to_frame().set_index("subject").dopamine
    median = np.median([level[walk.subject] for walk in patients.walks])
    gap = np.mean([walk.cv for walk in patients.walks]) - np.mean([walk.cv for walk in healthy.walks])
    for seed in options.seeds:

        def cv(role: Role, seed: int = seed, **treatment: float) -> np.ndarray:
            return np.array([variation(model.simulate(walk.subject, seed=seed, **treatment)) for walk in role.walks])

        steps = np.diff(
            [np.concatenate([cv(role, dopamine=by) for role in roles]) for by in (1.5, 1, 0.9, 0.7, 0.5)], axis=0
        )
        moved = [
            model.simulate(walk.subject, seed=seed, dopamine=median / level[walk.subject]) for walk in healthy.walks
        ]
        closed = (np.mean([variation(walk) for walk in moved]) - cv(healthy).mean()) / gap
        before, course = cv(patients), {at: cv(patients, levodopa=100, minutes=at) for at in (45, 120, 240, 360)}
        print(
            f"Seed {seed}: less dopamine always raises the CV in {(steps > 0).all(axis=0).sum()} of {len(level)}; "
            f"at {median:.2f} the healthy close {closed:.0%} of the recorded gap of {gap:.2%}; levodopa steadies "
            f"{(course[45] < before).sum()} of {len(before)}, and wears off in "
            f"{(np.diff(list(course.values()), axis=0) > 0).all(axis=0).sum()}. Change at",
            ", ".join(f"{at} min {np.mean(after / before) - 1:.0%}" for at, after in course.items()),
            f"and with half the subthalamic output blocked {np.mean(cv(patients, stimulation=0.5) / before) - 1:.0%}",
            flush=True,
        )


def simulated_walkers(model: PooledModel, length: int, seed: int, *, drifting: bool) -> tuple[list[Role], np.ndarray]:
    """New walkers from the fitted population, with turns and a 300 Hz clock, and their true log dopamine."""
    random, population, roles, truth = np.random.default_rng(seed), model.population, [], []
    for (name, (group, *_)), dopamine in zip(model.roles.items(), population.dopamine, strict=True):
        walks = []
        for subject in (subject for subject, walker in model.subjects.items() if walker.role == name):
            centre = random.normal(*np.transpose([population.pace, dopamine, [0, population.noise]]))
            known = replace(
                model, subjects={subject: Walker(group, name, length, Posterior(centre, 1e-12 * np.eye(3)))}
            )
            strides = known.simulate(subject, seed=seed, uncertainty=drifting)
            strides[STRIDES_BETWEEN_TURNS::STRIDES_BETWEEN_TURNS] *= 1.5
            walks.append(Walk(subject, group, Path(subject), np.round(strides * HERTZ) / HERTZ))
            truth.append(centre[1])
        roles.append(Role(name, tuple(walks)))
    return roles, np.array(truth)


def recovery(options: argparse.Namespace) -> None:
    """Everything is fitted afresh. Intervals are judged on the fit's own scale, where its healthy walkers are 1."""
    model = fit_model(read_roles(options), {})
    print("| Strides | Drift | Seed | Correlation | Without the group's name | Within groups | Intervals hold |")
    for length, drifting in [(250, False), (100, False), (250, True)]:
        for seed in options.seeds:
            roles, truth = simulated_walkers(model, length, seed, drifting=drifting)
            refitted, cut = fit_model(roles, {}), len(roles[0].walks)
            table, true = refitted.to_frame(), np.exp(truth - truth[:cut].mean())
            blind = [refitted.walker(walk.strides, None).estimates[1] for role in roles for walk in role.walks]
            pairs = [
                (table.dopamine, true),
                (blind, true),
                (table.dopamine[:cut], true[:cut]),
                (table.dopamine[cut:], true[cut:]),
            ]
            overall, unnamed, *within = (f"{np.corrcoef(*pair)[0, 1]:.3f}" for pair in pairs)
            held = ((table.dopamine_low <= true) & (true <= table.dopamine_high)).mean()
            print(
                f"| {length} | {drifting} | {seed} | {overall} | {unnamed} | {', '.join(within)} | {held:.0%} |",
                flush=True,
            )


def speed(options: argparse.Namespace) -> None:
    with TemporaryDirectory() as out:
        print("study", titra_cost(f"gait study {options.folder} --out {out}"))
        walk = gait.read(options.folder).walks[0].source
        print("fit", titra_cost(f"gait fit {out}/model.titra {walk} --out {out}/new.titra"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (held_out, single_walks, treatments, recovery, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", choices=parts, nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--foot", default="left")
    parser.add_argument("--patients", help="another group to fit as the patients")
    parser.add_argument("--strides", type=int, help="keep only the start of each walk")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)
