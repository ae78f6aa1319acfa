"""Measure titra against known truth. The same command again goes on where it stopped."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

from .catalogue import SHARED, processes
from .folder import SOURCE, Folder, Record
from .peer import STEPS
from .plan import FIRST_SEED, PEERS, Run, plan
from .runs import Setup, perform
from .summary import summary

_KINDS = ["fixed", "untried", "study"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.truth", description=__doc__)
    add, names = parser.add_argument, list(processes())
    add("--processes", nargs="+", choices=names, default=names)
    add("--kinds", nargs="+", choices=[*_KINDS, "d3rlpy"], help="by default all, and d3rlpy only with --peer")
    add("--repeats", type=int, help="runs in each cell, in place of its full number")
    add("--sizes", nargs="+", type=int, help="in place of each process's small and large size")
    add("--seeds", choices=FIRST_SEED, default="development", help="keep the published ones for finished code")
    add("--workers", type=int, default=1, help="processes, of one thread each")
    add("--out", type=Path, default=Path("out/truth"))
    add("--shared", type=Path, default=SHARED, help="the folder with processes/ and data/icu-sepsis/")
    add("--peer", metavar="PYTHON", help="the Python of an environment with d3rlpy")
    add("--peer-steps", type=int, default=STEPS)
    add("--summary", action="store_true", help="run nothing, and summarise the folder")
    return parser


def _performed(setup: Setup, runs: Sequence[Run], workers: int) -> Iterator[Record]:
    if workers == 1:
        yield from (perform(setup, run) for run in runs)
        return
    pool = ProcessPoolExecutor(workers, get_context("spawn"))
    try:
        yield from (done.result() for done in as_completed([pool.submit(perform, setup, run) for run in runs]))
    finally:
        pool.shutdown(cancel_futures=True)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    folder = Folder(options.out / options.seeds)
    if not options.summary:
        chosen = {name: processes(options.shared)[name] for name in options.processes}
        asked = options.kinds or _KINDS + ["d3rlpy"] * bool(options.peer)
        kinds = [kind for it in asked for kind in (PEERS if it == "d3rlpy" else [it])]
        for name in [name for name, it in chosen.items() if it.path and not it.path.is_file()]:
            print(f"Skipping {name}: {chosen.pop(name).path} does not exist. See --shared.", file=sys.stderr)
        if "d3rlpy" in asked and not options.peer:
            parser.error("d3rlpy needs --peer.")
        if others := {it["source"] for it in folder.records() if it["kind"] not in PEERS} - {SOURCE}:
            print(f"{folder.path} holds runs of other titra source ({', '.join(sorted(others))}).", file=sys.stderr)
        planned = plan(chosen, kinds, options.seeds, options.repeats, options.sizes)
        runs = [run for run in planned if not folder.finished(run.name)]
        setup = Setup(folder, options.shared, options.peer, options.peer_steps)
        for count, record in enumerate(_performed(setup, runs, options.workers), 1):
            name, outcome = Run(*map(record.get, Run._fields)).name, record.get("failure", record.get("verdict", ""))
            print(f"{count}/{len(runs)} {name} {outcome} {record['seconds']}", file=sys.stderr, flush=True)
    if not (records := folder.records()):
        parser.error(f"{folder.path} holds no runs.")
    print(summary(records))
    return int(any("failure" in record for record in records))
