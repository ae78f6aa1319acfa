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
from titra.evaluation.method import Method
from titra.evaluation.scoring import Scorer
from titra.parallel import workers
from titra.studies.candidates import default_candidates
from titra.studies.study import alike, learn_and_score
from titra.synthetic.episodes import Agent

from .catalogue import processes
from .folder import Folder, Record
from .peer import STEPS, advice
from .plan import PEERS, Run
from .processes import LEARNED, SHARED_EFFORT, Process, UsualCare

# With noisy features, fewer episodes give a policy that is hardly a change from usual care.
_LEARNED_FROM = 20_000


@dataclass(frozen=True)
class Setup:
    """What a worker needs besides the run. `peer` is the Python of an environment with d3rlpy."""

    folder: Folder
    shared: Path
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
    process, clock, record = processes(setup.shared)[run.process], Clock(), run._asdict() | {"seed": run.seed}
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
            truth = partial(process.gain, process.agent(policy), apart.seed, SHARED_EFFORT)
        else:
            chances = process.probabilities(name, log)
            policy = log[["episode", "time"]].join(pd.DataFrame(chances, columns=[f"p_{it}" for it in process.actions]))
            truth = partial(process.fixed_gain, name, apart.seed)
        gain = setup.folder.truth(stored.replace("/", "-"), truth)
    with clock("titra"):
        scores = _scores(scorer_for(policy, titra.read(log), process.discount, Method(seed=run.seed)))
    return {"policy": name, "true_gain": gain} | scores


def _learn(process: Process, run: Run) -> titra.Policy:
    return titra.FittedQ().fit(titra.read(process.log(run.size, run.seed)), progress=False)


def _study(setup: Setup, run: Run, process: Process, log: pd.DataFrame, clock: Clock) -> Record:
    """A default study up to its verdict. The baselines and the short rule change nothing in that."""
    with clock("titra"):
        data = titra.read(log)
        learners = alike(default_candidates(), data, process.discount, run.seed)
        policy, fold_policies, scorer, _ = learn_and_score(data, data, learners, 3, Method(seed=run.seed))
        scores = _scores(scorer)
    with clock("truth"):
        saved, folds = process.mean_gain([policy], run.seed), process.mean_gain(fold_policies, run.seed + 1)
    return {"method": policy.method, "hold": policy.hold, "true_gain": folds, "saved_gain": saved} | scores


def _scores(scorer: Scorer) -> Record:
    """With --assume markov nothing changes but which of the estimators leads, so one run measures both."""
    return {
        "verdict": verdict(scorer.result.gain),
        "observed": scorer.usual.interval,
        "persistence": scorer.nuisance.persistence,
        "history_share": scorer.nuisance.history_share,
        "estimators": {estimator: it._asdict() for estimator, it in scorer.estimators.items()},
    } | scorer.result._asdict()


def _peer(setup: Setup, run: Run, process: Process, log: pd.DataFrame, clock: Clock) -> Record:
    method = run.kind.removeprefix("d3rlpy-")
    agent = Agent(partial(advice, setup.peer, method, setup.peer_steps, run.seed, log, len(process.actions)))
    return {"steps": setup.peer_steps, "saved_gain": process.gain(agent, run.seed)}
