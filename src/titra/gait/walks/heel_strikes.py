"""When the heel lands, from the force under one foot."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, percentile_filter

from titra.arrays import Floats

# Shares of the way from the swing's force to the stance's.
_SWING_NOISE, _LIFTED, _RISING, _LOADED = 0.05, 0.15, 1 / 3, 0.5
# The slope that starts a rise, in those shares a second, and the smoothing that it is measured with.
_STEEP, _SMOOTHING_SECONDS = 2.5, 0.004
_LONGEST_RISE_SECONDS, _DRIFT_SECONDS = 0.3, 20


def heel_strikes(force: Floats, hertz: float) -> Floats:
    """Seconds from the first sample. The force may have any unit and offset, and NaN for invalid samples.

    A step is a passage from lifted to loaded. Its strike is the start of the steep rise, which unlike the crossing
    of a level does not depend on how fast the foot then takes the weight.
    """
    valid = np.flatnonzero(np.isfinite(force))
    swing, stance = np.percentile(force[valid], [5, 95]) if len(valid) else (0, 0)
    if swing == stance:
        return np.empty(0)
    load = (np.interp(np.arange(len(force)), valid, force[valid]) - swing) / (stance - swing)
    # Where the sensor's zero has drifted up, the foot would never seem lifted.
    load -= np.maximum(percentile_filter(load, 5, int(_DRIFT_SECONDS * hertz) + 1) - _SWING_NOISE, 0)
    settled = np.flatnonzero((load < _LIFTED) | (load > _LOADED))
    last_lifted = settled[:-1][np.diff((load[settled] > _LOADED).astype(int)) > 0]
    rising = np.flatnonzero(load > _RISING)
    crossings = rising[np.searchsorted(rising, last_lifted)]

    slope = np.gradient(gaussian_filter1d(load, _SMOOTHING_SECONDS * hertz)) * hertz - _STEEP
    before = np.flatnonzero((slope[:-1] <= 0) & (slope[1:] > 0))
    onsets = np.append(-np.inf, before + slope[before] / (slope[before] - slope[before + 1]))
    starts = onsets[np.searchsorted(onsets, crossings, "right") - 1]
    strikes = np.where(crossings - starts < _LONGEST_RISE_SECONDS * hertz, starts, crossings) / hertz
    if len(strikes) < 2:
        return strikes
    # A heel that lifts and lands again within one stance is no new stride.
    return strikes[np.diff(strikes, prepend=-np.inf) > np.median(np.diff(strikes)) / 2]
