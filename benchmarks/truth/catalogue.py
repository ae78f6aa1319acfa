"""Every process of the benchmark, with its sizes and its fixed policies."""

from functools import cache, partial
from pathlib import Path

from titra.synthetic import Dosing
from titra.synthetic.clinic import Clinic
from titra.synthetic.crises import Crises
from titra.synthetic.trial import TwoStageTrial

from . import breakers, drivers, histories, rules
from .outside import Care, Longitudinal, Oberst
from .processes import Dosed, Process, Sepsis, Simulated
from .slices import Slices, pacing_by_bath
from .ward import Ward, weaning

SHARED = Path("../shared")


@cache
def processes(shared: Path = SHARED) -> dict[str, Process]:
    """Sizes count episodes, and for `recurrent` about so many patients."""
    return _outside(shared) | _histories() | _drivers() | _own() | _breakers()


def _outside(shared: Path) -> dict[str, Process]:
    """Other people's simulators."""
    folder, dynamics = shared / "processes", shared / "data/icu-sepsis/dynamics.npz"
    stages = partial(Longitudinal, path=folder / "longitudinal.py", sizes=(2_000,))
    oberst = partial(Oberst, path=folder / "oberst_sepsis.py", sizes=(1_000,))
    return {
        "sepsis": Sepsis(path=dynamics, sizes=(5_000, 20_000), study_sizes=(60_000,), markov=True),
        "noisy-sepsis": Sepsis(path=dynamics, noise=0.1, sizes=(1_000, 5_000), markov=True),
        "oberst": oberst(view="full", markov=True),
        "oberst-no-diabetes": oberst(view="no-diabetes", confounded=True),
        "oberst-no-glucose": oberst(view="paper", confounded=True),
        "epicare": Care(path=folder / "epicare.py", sizes=(2_048, 16_384)),
        "intro": stages(fixed=("intro/never", "intro/first-only")),
        "msm-always": stages(fixed=("msm/always",)),
        "msm-never": stages(fixed=("msm/never",), studies=0),
        "toxic": stages(fixed=("toxic/always",)),
        "tumour": stages(fixed=("tumour/both-over-2cm", "tumour/chemo"), actions=range(4), sizes=(1_000,)),
    }


def _histories() -> dict[str, Process]:
    never, always, dropout = rules.constant(0), rules.constant(1), histories.Dropout()
    of = partial(Simulated.of, episodes=20_000)
    return {
        "chemotherapy": of(histories.Chemotherapy(), never, sizes=(500,), episodes=2_000),
        "first-reading": of(histories.FirstReading(), never, sizes=(1_000,)),
        "lagged": of(histories.Lagged(), never, sizes=(2_000,)),
        "rare-deaths": of(histories.RareDeaths(), always, sizes=(600,)),
        "arms": of(histories.Arms(), rules.constant(2, 4), sizes=(1_000,)),
        "dropout": of(dropout, always, sizes=(2_000,), logger=dropout.followed),
        "weekly": of(histories.Weekly(), never, sizes=(2_000,)),
        "product": of(histories.Product(), never, sizes=(2_000,)),
        "bedside": of(histories.Bedside(), always, sizes=(1_000,), confounded=True),
    }


def _drivers() -> dict[str, Process]:
    of = partial(Simulated.of, episodes=20_000, sizes=(3_000,), confounded=True)
    return {
        "habit": of(drivers.Swayed(benefit=0.06), rules.constant(1), confounded=False),
        "faint": of(drivers.Swayed(bearing=0.06), rules.constant(1)),
        "drift": of(drivers.Swayed(bearing=0.1, lasting=0.85, sway=0.9), rules.constant(1)),
        "responder": of(drivers.Swayed(benefit=0.03, response=0.15), rules.constant(1)),
        "extremes": of(drivers.Extremes(harm=0.8), rules.constant(1, 3)),
        "mild-extremes": of(drivers.Extremes(harm=0.06), rules.constant(1, 3), sizes=(8_000,)),
    }


def _breakers() -> dict[str, Process]:
    of = partial(Simulated.of, episodes=20_000, sizes=(2_000,), breaker=True)
    return {
        "cliff": of(breakers.Cliff(), rules.constant(1), sizes=(2_000, 8_000)),
        "triple": of(breakers.Triple(), rules.constant(0)),
        "fleeting": of(breakers.Fleeting(), rules.constant(1)),
    }


def _own() -> dict[str, Process]:
    dosing = {"rule": rules.dosing_by_kidneys}
    clinic, crises, slices = Clinic(), Crises(), Slices()
    return {
        "dosing": Dosed(ward=Dosing(), sizes=(500, 3_000), rules=dosing | {"untried": rules.high_dose_when_mild}),
        "no-effect": Dosed(ward=Dosing(effect=0), sizes=(500, 3_000), rules=dosing),
        "trial": Simulated.of(
            TwoStageTrial(),
            rules.medication_then_both,
            sizes=(300, 2_000),
            episodes=30_000,
            randomised=True,
            markov=True,
        ),
        "censored": Simulated.of(
            clinic, rules.pressure_by_age, sizes=(500, 2_000), episodes=3_000, logger=clinic.followed, markov=True
        ),
        "recurrent": Simulated.of(
            crises,
            rules.opioids_by_age,
            sizes=(150, 600),
            episodes=40_000,
            logger=lambda patients, seed: crises.log(crises.admissions * patients, seed),
        ),
        "slices": Simulated.of(
            slices, pacing_by_bath, sizes=(25, 100), episodes=200, logger=partial(slices.log, limit=24), randomised=True
        ),
        "icu": Simulated.of(Ward(), weaning, sizes=(30, 120), episodes=500),
    }
