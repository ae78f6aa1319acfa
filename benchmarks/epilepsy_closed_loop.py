"""Titration from end to end on simulated preparations.

For each simulator and seed, a study gets six recordings of fixed rates, as files that do not say which simulator wrote
them. For each stimulator, its policy then titrates eight unseen slices in turn, a second study judges those runs by the
detector's labels, and that study's policy runs on further slices. With --keep, finished cases are not run again.
"""

import argparse
import json
import logging
import shutil
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from other_slices import SAMPLING_RATE, DirectSlice, HazardSlice, NoisyPotassium, OwnSlice, Stimulated, VariedSlice

from titra import Policy, load
from titra.epilepsy import Controller, Framing, Limits, Method, Result, Rewards, Schedule, run_study
from titra.epilepsy.control.controller import FAULTS
from titra.epilepsy.simulation.closed_loop import outcome

Maker = Callable[[np.random.SeedSequence], OwnSlice | HazardSlice]
MODELS: dict[str, Maker] = {
    "own": OwnSlice,
    "direct": partial(DirectSlice, noise=1.0),
    "noiseless": partial(DirectSlice, noise=0.0),
    "varied": VariedSlice,
    "spells": partial(HazardSlice, spells=True),
    "memoryless": HazardSlice,
    "edge": partial(HazardSlice, threshold=0.47, memory=30),
    "potassium": NoisyPotassium,
}
LOGGED, TITRATED, SECONDS = 6, 8, 3_600
HINDSIGHT = np.arange(0.36, 0.51, 0.02).round(2)
STEP = Framing().step


def reward(measured: np.ndarray) -> float:
    """A frame's, from the share of time in seizure and the pulses a second."""
    return float(Rewards().at(Framing()).of(measured[0], measured[1] * STEP))


class Case:
    """One simulator and seed. Slices are numbered within three groups: logged, titrated and further."""

    def __init__(self, name: str, seed: int, folder: Path) -> None:
        self.name, self.seed, self.folder = name, seed, folder
        self.fixed = cache(self._fixed)
        # Spells come and go slowly, so it takes longer logs to learn them, and more slices to know a true gain.
        self.minutes, self.others = (109, 6) if name == "spells" else (48, 2)

    def slice(self, group: int, number: int) -> OwnSlice | HazardSlice:
        return MODELS[self.name](np.random.SeedSequence([self.seed, group, number]))

    def _fixed(self, group: int, count: int, rate: float) -> float:
        slices = (self.slice(group, number).blind() for number in range(count))
        return reward(np.mean([outcome(each, rate, SAMPLING_RATE, SECONDS) for each in slices], axis=0))

    def study_of_fixed_rates(self, method: Method) -> Result:
        (logs := self.folder / "logs").mkdir()
        for number in range(LOGGED):
            rng, path = np.random.default_rng([self.seed, 1, number]), logs / f"{number}.edf"
            events = Schedule(minutes=self.minutes).record(self.slice(0, number), SAMPLING_RATE, rng, path)
            (logs / f"{number}_events.tsv").write_bytes(events.to_bytes())
        return run_study(logs, method, seed=self.seed, jobs=1, progress=False)

    def further(self, policy: Policy, stimulator: str) -> np.ndarray:
        slices = (Stimulated(self.slice(3, number), stimulator) for number in range(self.others))
        return np.mean([outcome(each, Controller(policy), SAMPLING_RATE, SECONDS) for each in slices], axis=0)

    def titrate(self, policy: Policy, best: float, stimulator: str) -> dict[str, object]:
        runs, measured, spent, caused, faults = self.folder / "runs", [], [], [], 0
        for number in range(TITRATED):
            controller, preparation = Controller(policy, learn=True), Stimulated(self.slice(2, number), stimulator)
            with controller.recording(runs) as run:
                measured.append(outcome(preparation, controller, SAMPLING_RATE, SECONDS))
            policy, decisions = controller.policy, pd.read_csv(run.path.with_name(f"{run.path.stem}_decisions.csv"))
            # Counted here from the written decisions, and from the simulator's own seizures.
            lowered = decisions["hertz"].lt(best) & decisions["reason"].isin(["titrated", "policy", "held"])
            spent.append(int((decisions["seizure"].astype(bool) & lowered.shift(fill_value=False)).sum()))
            caused.append(
                int(lowered.to_numpy()[np.searchsorted(decisions["time"], preparation.seizures[:, 0]) - 1].sum())
            )
            faults += int(decisions["reason"].isin(FAULTS).sum())
        study = run_study(runs, jobs=1, progress=False)
        shutil.rmtree(runs)
        truth = 0.0
        if study.details["kind"] != "steady":
            truth = reward(self.further(study.policy, stimulator)) - self.fixed(3, self.others, best)
        mean, scale = np.mean(measured, axis=0), 1 - study.details["discount"]
        return {
            "seizure": mean[0],
            "hertz": mean[1],
            "reward": reward(mean),
            "fixed": self.fixed(2, TITRATED, best),
            "spent": spent,
            "caused": caused,
            "faults": faults,
            "verdict": study.verdict,
            "interval": [scale * end for end in study.gain],
            "truth": truth,
        }

    def run(self, stimulators: list[str], keep: Path) -> None:
        """Add to `keep` what it lacks of this case."""
        kept, policy = (keep / f"{self.name}-{self.seed}{ending}" for ending in (".json", ".titra"))
        if not kept.exists():
            first = self.study_of_fixed_rates(Method())
            first.policy.save(policy)
            shared = {name: first.details[name] for name in ("best_rate", "kind", "detector")}
            if self.name == "varied":
                shared["hindsight"] = max(self.fixed(2, TITRATED, rate) for rate in HINDSIGHT.tolist())
            kept.write_text(json.dumps({"shared": shared | {"first": first.verdict}}))
        done = json.loads(kept.read_text())
        for kind in (kind for kind in stimulators if kind not in done):
            done[kind] = self.titrate(load(policy), done["shared"]["best_rate"], kind)
            kept.write_text(json.dumps(done))

    def paper(self) -> str:
        study = self.study_of_fixed_rates(Method(protocol="paper"))
        measured, best = self.further(study.policy, "keeps"), study.details["best_rate"]
        sampled = study.details["policies"][-1]["rejection"]["return"].estimate * (1 - study.policy.discount)
        return (
            f"{self.name}, seed {self.seed}: {study.verdict}. In seizure {measured[0]:.1%}, with {measured[1]:.2f} "
            f"pulses/s. Reward {reward(measured):.3f} against {self.fixed(3, self.others, best):.3f}, and "
            f"{sampled:.3f} by rejection sampling."
        )


def heading(*names: str) -> None:
    print("\n|", " | ".join(names), "|\n" + "|---" * len(names) + "|")


def counted(labels: pd.Series) -> str:
    return ", ".join(f"{count} {label}" for label, count in Counter(labels).most_common())


def gain(rows: pd.DataFrame, rival: str) -> str:
    each = 1 - rows.reward / rows[rival]
    return f"{1 - rows.reward.mean() / rows[rival].mean():+.1%} ({each.min():+.1%} to {each.max():+.1%})"


def tables(cases: pd.DataFrame) -> None:
    by_name = cases.groupby("name", sort=False)
    heading(
        "Simulator",
        "Cases",
        "In seizure",
        "Pulses/s",
        "Gain (range)",
        *sorted(set(cases.stimulator)),
        "Spent",
        "Caused",
    )
    for name, rows in by_name:
        own = {kind: 1 - part.reward.mean() / part.fixed.mean() for kind, part in rows.groupby("stimulator")}
        kinds = [f"{own[kind]:+.1%}" if kind in own else "" for kind in sorted(set(cases.stimulator))]
        print(
            f"| {name} | {len(rows)} | {rows.seizure.mean():.1%} | {rows.hertz.mean():.2f} | {gain(rows, 'fixed')} "
            f"| {' | '.join(kinds)} | {max(map(max, rows.spent))} | {max(map(max, rows.caused))} |"
        )
    heading("Simulator", "From fixed rates", "From the runs", "Estimated gain", "True gain", "Held", "Held the runs'")
    for name, rows in by_name:
        (estimate, low, high), size = np.transpose(rows.interval.tolist()), -rows.fixed.mean()
        held = [np.sum((low <= truth) & (truth <= high)) for truth in (rows.truth, rows.reward - rows.fixed)]
        print(
            f"| {name} | {counted(rows.drop_duplicates('seed')['first'])} | {counted(rows.verdict)} "
            f"| {estimate.mean() / size:+.0%} ({low.mean() / size:+.0%} to {high.mean() / size:+.0%}) "
            f"| {rows.truth.mean() / size:+.0%} | {held[0]} | {held[1]} |"
        )
    if len(varied := cases[cases["name"] == "varied"]):
        print(f"\nvaried: {gain(varied, 'hindsight')} over the best rate in hindsight.")
    scores = pd.DataFrame(cases.drop_duplicates("seed")["detector"].tolist())
    total = scores.sum(numeric_only=True)
    print(
        f"\nHeld-out detectors found {total.found_seizures:.0f} events and missed {total.missed_seizures:.0f}, with "
        f"{total.false_alarms:.0f} false alarms in {total.hours:.0f} hours and a delay of {scores.delay.median():.1f} "
        f"s. The budget is {Limits().seizure_budget}. {cases.faults.sum()} decisions took the signal for a fault."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"of {', '.join(MODELS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1, 6))
    parser.add_argument("--stimulators", nargs="+", default=["restarts", "fires"], help="of keeps, restarts, fires")
    parser.add_argument("--keep", type=Path, help="a folder for finished cases")
    parser.add_argument("--paper", action="store_true", help="run the slides' method instead")
    parser.add_argument("--report", action="store_true", help="run nothing, and describe all that --keep holds")
    given = parser.parse_args()
    logging.getLogger("titra.epilepsy").setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch:
        (keep := given.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for seed, name in () if given.report else product(given.seeds, given.models):
            with TemporaryDirectory() as folder:
                if given.paper:
                    print(Case(name, seed, Path(folder)).paper(), flush=True)
                else:
                    Case(name, seed, Path(folder)).run(given.stimulators, keep)
        found = [
            {"name": name, "seed": path.stem, "stimulator": kind} | done["shared"] | done[kind]
            for name in given.models
            for path in sorted(keep.glob(f"{name}-*.json"))
            for done in [json.loads(path.read_text())]
            for kind in sorted(done.keys() - {"shared"})
        ]
    if found:
        tables(pd.DataFrame(found))


if __name__ == "__main__":
    main()
