"""One run: a fresh log, what titra makes of it, and the truth."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

import titra
from titra.evaluation.evaluate import scorer_for, verdict
from titra.parallel import workers
from titra.synthetic.episodes import Agent

from .folder import Folder, Record
from .peer import STEPS, advice
from .plan import PEERS, Run
from .processes import LEARNED, SHARED_EFFORT, Process, UsualCare, processes

# With noisy features, fewer episodes give a policy that is hardly a change from usual care.
_LEARNED_FROM = 20_000


@dataclass(frozen=True)
class Setup:
    """What a worker needs besides the run. `peer` is the Python of an environment with d3rlpy."""

    folder: Folder
    dynamics: Path
    peer: str | None = None
    peer_steps: int = STEPS


@dataclass
class Clock:
    """CPU seconds by stage."""

    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds[stage] = round(time.process_time() - start, 2)


def perform(setup: Setup, run: Run) -> Record:
    """Do the run and store it. A failure is stored too, because dropping it would flatter the rest."""
    process, clock, record = processes(setup.dynamics)[run.process], Clock(), run._asdict() | {"seed": run.seed}
    try:
        with workers(1):
            with clock("shared"):
                usual = UsualCare(*setup.folder.truth(f"{run.process}_usual", process.usual_care))
            with clock("log"):
                log = process.log(run.size, run.seed)
            work = _peer if run.kind in PEERS else _study if run.kind == "study" else _fixed
            record |= {"rows": len(log), "usual": usual._asdict()} | work(setup, run, process, log, clock)
    except Exception:
        record["failure"] = traceback.format_exc()
    setup.folder.add(run.name, record := record | {"seconds": clock.seconds})
    return record


def _fixed(setup: Setup, run: Run, process: Process, log: pd.DataFrame, clock: Clock) -> Record:
    name = "untried" if run.kind == "untried" else process.fixed[run.repeat % len(process.fixed)]
    stored, apart = f"{run.process}_{name}", Run(run.process, _LEARNED_FROM, name, 0, run.seeds)
    with clock("truth"):
        if name == LEARNED:
            policy = setup.folder.policy(stored, partial(_learn, process, apart))
            agent = process.agent(policy)
        else:
            agent = Agent(process.rules[name])
            chances = pd.DataFrame(agent.advise(log), columns=[f"p_{action}" for action in process.actions])
            policy = log[["episode", "time"]].join(chances)
        gain = setup.folder.truth(stored, partial(process.gain, agent, apart.seed, SHARED_EFFORT))
    with clock("titra"):
        scorer = scorer_for(policy, titra.read(log), process.discount, run.seed)
        score, estimators = scorer.result, scorer.estimators
    return {
        "policy": name,
        "true_gain": gain,
        "verdict": verdict(score.gain),
        "observed": scorer.usual_care,
        "estimators": {estimator: it._asdict() for estimator, it in estimators.items()},
    } | score._asdict()


def _learn(process: Process, run: Run) -> titra.Policy:
    return titra.FittedQ().fit(titra.read(process.log(run.size, run.seed)), progress=False)


def _study(setup: Setup, run: Run, process: Process, log: pd.DataFrame, clock: Clock) -> Record:
    with clock("titra"):
        result = titra.run_study(titra.read(log), discount=process.discount, seed=run.seed, jobs=1, progress=False)
    with clock("truth"):
        saved = process.mean_gain([result.policy], run.seed)
        folds = process.mean_gain(result.fold_policies, run.seed + 1)
    return {
        "method": result.policy.method,
        "hold": result.policy.hold,
        "true_gain": folds,
        "saved_gain": saved,
        "verdict": result.verdict,
        "observed": result.usual_care,
        "estimators": {estimator: it._asdict() for estimator, it in result.estimators.items()},
        "value": result.value,
        "gain": result.gain,
        "reason": result.reason,
    }


def _peer(setup: Setup, run: Run, process: Process, log: pd.DataFrame, clock: Clock) -> Record:
    method = run.kind.removeprefix("d3rlpy-")
    agent = Agent(partial(advice, setup.peer, method, setup.peer_steps, run.seed, log, len(process.actions)))
    return {"steps": setup.peer_steps, "saved_gain": process.gain(agent, run.seed)}
