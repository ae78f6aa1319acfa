"""The Bellman loop that fitted Q iteration and fitted Q evaluation share."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from titra.arrays import MANY_ROWS, Floats, Integers
from titra.data.trajectories import Trajectories
from titra.learn.models.held_out import held_out_means
from titra.learn.models.neighbours import Neighbours, Sample

_DONORS = 16
_MEMORY = 12


@dataclass(frozen=True, eq=False)
class Transitions:
    """`successor[i, j]` is the chance that row j's state follows row i. A terminal row has none."""

    sample: Sample
    reward: Floats
    discount: Floats | float
    successor: sparse.csr_array
    returns: Floats

    @classmethod
    def of(
        cls, data: Trajectories, sample: Sample, discount: float, rng: np.random.Generator, part: Integers | int = 0
    ) -> "Transitions":
        """No row is followed by one of another `part`."""
        returns = rough_returns(data, discount)
        observed: Integers = np.delete(np.arange(len(data)), data.last)
        rows, following, chance = [observed], [observed + 1], [np.ones(len(observed))]
        # A censored row shows that the patient lived on, but not how. Dropping it would overstate the rate of
        # endings, so it borrows the next states of similar rows that took the same action.
        censored, kind = data.last[~data.ended], sample.action + sample.actions * part
        for own in np.unique(kind[censored]):
            needy, donors = (among[kind[among] == own] for among in (censored, observed))
            borrowed = _similar(sample, needy, donors, returns, rng) + 1 if len(donors) else needy[None]
            rows.append(np.tile(needy, len(borrowed)))
            following.append(borrowed.ravel())
            chance.append(np.full(borrowed.size, 1 / len(borrowed)))
        entries = np.concatenate(chance), (np.concatenate(rows), np.concatenate(following))
        return cls(sample, data.reward, data.discounts(discount), sparse.csr_array(entries, (len(data),) * 2), returns)

    def targets(self, values: Floats) -> Floats:
        """r + discount * V(s'), from the value of each row's state."""
        return self.reward + self.discount * (self.successor @ values)

    def relative_to(self, baseline: Floats) -> "Transitions":
        """The process whose values are this one's less `baseline` (reward shaping: Ng, Harada and Russell 1999).

        Neighbours differ in prognosis, and sicker ones are treated differently. With the prognosis subtracted,
        averaging over neighbours no longer passes that difference off as an effect of the action.
        """
        offset = baseline[self.sample.state]
        return replace(self, reward=self.targets(offset) - offset, returns=self.returns - offset)

    def usual_care_values(self, folds: Integers, rng: np.random.Generator) -> Floats:
        """The prognosis of each distinct state under the logged actions."""
        return held_out_means(self.sample, self._usual_care_targets(rng), folds, rng)

    def _usual_care_targets(self, rng: np.random.Generator) -> Floats:
        merged = self.sample.merged
        near = Neighbours.of(
            merged, merged.grow(self.returns, merged.trees() // 5, merged.smallest_node(20), rng).trees
        )

        def sweep(targets: Floats) -> Floats:
            return self.targets((near.sums(targets) / near.counts)[self.sample.state, 0])

        targets, settled = settle(sweep, self.returns, 1e-3)
        return targets if settled else self.returns


def sums_ahead(data: Trajectories, values: Floats, discount: float) -> Floats:
    """For each row, the discounted sum of `values` from there to the end of its episode."""
    sums, remaining, reach = values.copy(), data.last[data.episode] - np.arange(len(data)), 1
    # Doubling the reach each time needs log(length) passes, not one for each step.
    while len(rows := np.flatnonzero(remaining >= reach)):
        ahead = reach if data.usual_gap is None else data.elapsed[rows + reach] - data.elapsed[rows]
        sums[rows] += discount**ahead * sums[rows + reach]
        reach *= 2
    return sums


def rough_returns(data: Trajectories, discount: float) -> Floats:
    """The return from each row, with a censored episode completed by one constant. A starting point only."""
    rewards = data.reward.copy()
    censored, kept = data.last[~data.ended], data.discounts(discount)
    rewards[censored] += kept[censored] * data.reward.sum() / (len(data) - kept[~data.terminal].sum())
    return sums_ahead(data, rewards, discount)


def _similar(sample: Sample, rows: Integers, donors: Integers, returns: Floats, rng: np.random.Generator) -> Integers:
    """[trees, rows]: a random donor from each row's leaf."""
    trees = sample[donors].merged.grow(returns[donors], _DONORS, 2, rng).trees
    theirs = trees.leaves(sample.states[sample.state[donors]]).ravel()
    wanted = trees.leaves(sample.states[sample.state[rows]])
    counts = np.bincount(theirs)
    picked = (np.cumsum(counts) - counts)[wanted] + rng.integers(counts[wanted])
    return donors[np.argsort(theirs, kind="stable")[picked] % len(donors)]


def settle(
    sweep: Callable[[Floats], Floats], start: Floats, tolerance: float, scale: float = 0, most: int = 12_000
) -> tuple[Floats, bool]:
    """Repeat `sweep` until nothing moves by more than `tolerance`, relative to `scale` or the values' size.

    Plain repetition needs several sweeps for each step of the horizon. Anderson (1965) mixing of the last few
    needs tens in all, and it starts afresh whenever it loses ground. Returns the values and whether they settled.
    """
    memory, precision = (_MEMORY, np.float64) if len(start) <= MANY_ROWS else (_MEMORY * 2 // 3, np.float32)
    moves, images = np.zeros((2, memory, len(start)), precision)
    gram = np.zeros((memory, memory))
    image = sweep(start)
    move = image - start
    scale = max(scale, np.abs(start).max(), np.abs(image).max())
    best, least, stored = image, np.inf, 0
    for _ in range(min(int(max(1e8 / len(start), 500)), most)):
        size = np.abs(move).max()
        if size <= tolerance * scale:
            # Values so large that a sweep is lost in their rounding have run away, not settled.
            return image, bool(np.abs(image).max() <= 1e9 * scale)
        if size < least:
            best, least = image, size
        kept = min(stored, memory)
        if kept > 0 and not size < 30 * least:
            point, stored = best, -memory
        elif kept > 0:
            # einsum, unlike BLAS, starts no threads to compete with the kernels'.
            mix = np.linalg.lstsq(gram[:kept, :kept], np.einsum("kn,n->k", moves[:kept], move), rcond=1e-13)[0]
            point = image - np.einsum("k,kn->n", mix, images[:kept])
        else:
            point = image
        new_image = sweep(point)
        if stored >= 0:
            slot = stored % memory
            change = new_image - point - move
            length = np.sqrt(np.einsum("n,n->", change, change)) + 1e-14 * scale
            moves[slot], images[slot] = change / length, (new_image - image) / length
            gram[slot] = gram[:, slot] = np.einsum("kn,n->k", moves, moves[slot], dtype=float)
        elif stored == -1:
            least = np.inf
        stored += 1
        image, move = new_image, new_image - point
    return best, False
