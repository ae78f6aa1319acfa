"""The multi-objective genetic search, on pymoo, with one objective for each feature, and its random control."""

from typing import Any

import numpy as np
from pymoo.algorithms.base.genetic import GeneticAlgorithm
from pymoo.core.infill import InfillCriterion
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.survival import Survival
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from titra.arrays import Floats
from titra.gait.anatomy import Weights
from titra.gait.paper.network import simulate
from titra.gait.paper.objective import Objective
from titra.gait.paper.settings import Search
from titra.parallel import stop_if_interrupted

LONG_RUN = 5_000

_BLOCKS, _MOST_DRIFT = 5, 1.8
_MOST_DIFFERENCE, _MUTATION, _MOST_MUTATED = 0.7, 0.3, 256


class _Features(Problem):
    def __init__(self, objective: Objective) -> None:
        super().__init__(n_var=objective.genes, n_obj=len(objective.target), xl=-1, xu=1)
        self.objective = objective

    def _evaluate(self, genes: Floats, out: dict[str, Floats], *_: Any, **__: Any) -> None:
        out["F"] = self.objective.errors(genes)


class _Breeding(InfillCriterion):
    """Binary tournaments, differential crossover and Gaussian mutation, for a whole generation at once.

    pymoo's own operators take longer than the simulation at thousands of genes.
    """

    def do(self, problem: Problem, pop: Population, n_offsprings: int, random_state: Any, **_: Any) -> Population:
        genes, random = pop.get("X"), random_state
        # Survivors are kept best first, so the lower position wins a tournament.
        first, second, third = genes[random.integers(len(pop), size=(2, 3, n_offsprings)).min(axis=0)]
        children = first + _MOST_DIFFERENCE * random.random((n_offsprings, 1), np.float32) * (second - third)
        # From a few genes to hundreds, so that coarse and fine steps are both on offer in every generation.
        rows = np.repeat(np.arange(n_offsprings), (_MOST_MUTATED ** random.uniform(0.3, 1, n_offsprings)).astype(int))
        children[rows, random.integers(problem.n_var, size=len(rows))] += random.normal(0, _MUTATION, len(rows))
        return Population.new(X=children.clip(-1, 1))


class _RankThenError(Survival):
    """Pareto rank, as in NSGA-II. Ties go to the lower mean error, not the less crowded: one candidate is wanted."""

    def _do(self, problem: Problem, pop: Population, n_survive: int, **_: Any) -> Population:
        errors = pop.get("F")
        _, ranks = NonDominatedSorting().do(errors, return_rank=True)
        return pop[np.lexsort((errors.mean(axis=1), ranks))[:n_survive]]


def genetic_search(objective: Objective, search: Search, random: np.random.Generator) -> Weights:
    """The candidate of least mean error among those that walk steadily, or among all if none does."""
    # A base that drifts would still win for the subject that it memorised, and leave no steady candidate.
    first = objective.sample(search.population, random, with_base=is_steady(objective.base, objective.length))
    algorithm = GeneticAlgorithm(
        pop_size=search.population,
        sampling=first,
        mating=_Breeding(),
        survival=_RankThenError(),
        eliminate_duplicates=False,
        advance_after_initial_infill=True,
    )
    algorithm.setup(_Features(objective), termination=("n_gen", search.generations), seed=random.integers(2**32))
    finalists: set[Any] = set()
    while algorithm.has_next():
        stop_if_interrupted()
        algorithm.next()
        finalists.update(algorithm.pop[:1] if finalists else algorithm.pop)
    ranked = sorted(finalists | set(algorithm.pop), key=lambda it: (it.F.mean(), it.X.tobytes()))
    candidates = (objective.weights(it.X) for it in ranked)
    return next((it for it in candidates if is_steady(it, objective.length)), objective.weights(ranked[0].X))


def random_search(objective: Objective, search: Search, random: np.random.Generator) -> Weights:
    """The least mean error among as many candidates as the genetic search tries: the base, then uniform draws."""

    def leader(generation: int) -> tuple[float, Floats]:
        stop_if_interrupted()
        genes = objective.sample(search.population, random, with_base=generation == 0)
        errors = objective.errors(genes).mean(axis=1)
        return errors.min(), genes[errors.argmin()]

    return objective.weights(min(map(leader, range(search.generations)), key=lambda it: it[0])[1])


def is_steady(weights: Weights, length: int) -> bool:
    """Whether the variance of the first `length` strides lasts. A dying oscillation can fit them just as well."""
    strides = simulate(weights, max(LONG_RUN, length))
    fitted, later = strides[:length].var(), strides[:LONG_RUN].reshape(_BLOCKS, -1).var(axis=1)
    return bool(fitted < _MOST_DRIFT * later.min() and later.max() < _MOST_DRIFT * fitted and strides.min() > 0)
