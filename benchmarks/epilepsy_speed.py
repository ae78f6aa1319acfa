"""Features beside mne-features, the memory of a long recording, a decision's delay, and each command's time.

mne-features lives in its own environment: give that one's Python with --peer.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from titra import epilepsy
from titra.epilepsy.signals.events import Events
from titra.epilepsy.signals.features import _EDGES
from titra.epilepsy.simulation.experiment import write_edf

PEER = """
import sys, time, numpy as np
from mne_features.univariate import compute_mean, compute_pow_freq_bands, compute_ptp_amp, compute_variance
signal, rate, edges = np.load("signal.npy"), int(sys.argv[1]), list(np.load("edges.npz").values())
frames = np.lib.stride_tricks.sliding_window_view(signal, round(13.1 * rate))[:: round(1.63 * rate)]
def features(batch):
    for halvings, bands in enumerate(edges):
        x = np.ascontiguousarray(batch[:, -(batch.shape[1] >> halvings) :])
        compute_mean(x), compute_ptp_amp(x), compute_variance(x)
        compute_pow_freq_bands(rate, x, bands[bands <= rate / 2], normalize=False, psd_method="fft")
features(frames[:2])
start = time.perf_counter()
# Frames go in as channels, many at a call, which is far faster than its extract_features.
for first in range(0, len(frames), 32):
    features(frames[first : first + 32])
print(time.perf_counter() - start)
"""


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def command(line: str) -> tuple[float, float]:
    """Seconds, and peak memory in MB. A small launcher starts it, or it would be charged with this process's."""
    launcher = (
        "import resource, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL, stderr=s.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    start = time.perf_counter()
    peak = subprocess.check_output(
        [sys.executable, "-c", launcher, sys.executable, "-m", "titra", "epilepsy", *line.split()]
    )
    return time.perf_counter() - start, float(peak)


def features(peer: str | None) -> None:
    print("| Hz | Samples | Seconds | mne-features, seconds | Times faster |\n|---|---|---|---|---|")
    np.savez("edges.npz", *_EDGES)
    for rate, samples in ((256, 1_000_000), (1_000, 5_000_000), (5_000, 500_000), (5_000, 20_000_000)):
        np.save("signal.npy", signal := np.random.default_rng(0).standard_normal(samples))
        epilepsy.FeatureStream(rate).push(signal[: 15 * rate])
        ours = timed(partial(epilepsy.FeatureStream(rate).push, signal))
        theirs = float(subprocess.check_output([peer, "-c", PEER, str(rate)])) if peer else np.nan
        print(f"| {rate:,} | {samples:,} | {ours:.3f} | {theirs:.2f} | {theirs / ours:.0f} |", flush=True)


def memory() -> None:
    print("\n| Samples at 5 kHz | `features` to Parquet, seconds | Peak MB |\n|---|---|---|")
    events = Events("", np.array([[10.0, 20]]), np.empty((0, 3)))
    write_edf(Path("long.edf"), [np.random.default_rng(0).standard_normal(5_000_000)], 5_000)
    Path("long_events.tsv").write_bytes(events.to_bytes())
    content = Path("long.edf").read_bytes()
    header, records = content[:512], content[512:]
    for copies in (10, 100):
        with Path("long.edf").open("wb") as file:
            file.writelines([header[:236], b"%-8d" % (1_000 * copies), header[244:], *[records] * copies])
        seconds, peak = command("features long.edf --out long.parquet")
        print(f"| {5_000_000 * copies:,} | {seconds:.1f} | {peak:.0f} |", flush=True)


def commands() -> None:
    print("\n| Slices | Command | Seconds | Peak MB | API, seconds |\n|---|---|---|---|---|")
    for slices, minutes, rate in ((3, 20, 1_000), (6, 109, 5_000)):
        schedule, tissue = epilepsy.Schedule(minutes=minutes), epilepsy.Tissue(sampling_rate=rate)
        folder, first = f"r{slices}", f"r{slices}/simulated_01.edf"
        jobs = {
            f"simulate --out {folder} --slices {slices} --minutes {minutes} --sampling-rate {rate}": partial(
                epilepsy.Simulation(slices=slices, schedule=schedule, tissue=tissue).write, folder
            ),
            f"features {first} --out f.parquet": lambda first=first: epilepsy.read_log(first).table(),
            f"label {first} --out l{slices}": partial(epilepsy.propose_labels, first),
            f"study {folder} --out s": partial(epilepsy.run_study, folder),
        }
        for line, call in jobs.items():
            seconds, peak = command(line)
            size = f"{slices} of {minutes} min at {rate:,} Hz"
            print(f"| {size} | `{line.split()[0]}` | {seconds:.1f} | {peak:.0f} | {timed(call):.2f} |", flush=True)


def delay() -> None:
    controller, preparation = (
        epilepsy.Controller.load("s/policy.titra", learn=True),
        epilepsy.Slice(epilepsy.Tissue(sampling_rate=5_000)),
    )
    steps = (preparation.advance(controller.samples_due, controller.last.hertz) for _ in range(3_000))
    delays = 1e3 * np.array([timed(partial(controller.push, samples)) for samples in steps])
    median, high, most = np.quantile(delays, [0.5, 0.99, 1])
    print(f"\nTitrating at 5 kHz: median {median:.2f} ms, 99th percentile {high:.2f} ms, longest {most:.2f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=os.path.abspath)
    peer = parser.parse_args().peer
    with TemporaryDirectory() as folder, chdir(folder):
        features(peer)
        memory()
        commands()
        delay()


if __name__ == "__main__":
    main()
