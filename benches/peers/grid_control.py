"""Time one peer on one grid-control workload, and print one line of JSON.

    python grid_control.py pendulum 128 --peer scipy-lu --save V.npy --set lambda=0.2
    python grid_control.py hill 129 --peer mdpsolver --opt update=gs --exact V.npy

SIZE is the number of nodes per axis. The workloads and their constants (--set) are in
grid_models.py, the peers and their settings (--opt) in grid_peers.py.

Needs numpy and scipy, and for the peer that uses it: numba, quantecon, mdpsolver, stormpy
or pyamg. Imports and compilation are not timed. In the output, build_s is the construction
of the tables, load_s their conversion for the peer, residual is max |T V - V|, and
error_bound is a proven bound on max |V - V_exact| / (max V - min V). Rounding keeps that
bound above about 1e-11 on the finest grids, so a smaller --accuracy may never be reached.
"""

import argparse
import functools
import json
import resource
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from grid_models import WORKLOADS, Floats, Mdp, Problem, discretise, refine
from grid_peers import PEERS, Solve, scipy_lu

# Positions of the probes along each axis, as fractions of n - 1, rounded down.
PROBES = [
    (0.0, 0.5, 0.0, 0.5),
    (0.5, 0.5, 0.5, 0.5),
    (0.25, 0.5, 0.75, 0.25),
    (0.75, 0.25, 0.25, 0.75),
    (0.125, 0.875, 0.375, 0.625),
    (0.875, 0.625, 0.125, 0.375),
    (0.375, 0.125, 0.625, 0.875),
    (0.625, 0.75, 0.875, 0.125),
    (1.0, 1.0, 1.0, 1.0),
]


def summary(problem: Problem, n: int, v: Floats) -> dict[str, Any]:
    """The least, greatest and mean value, and V at the probes."""
    probes = []
    for fractions in PROBES:
        index = [int(t * (n - 1)) for t in fractions[: len(problem.axes)]]
        node = int(np.ravel_multi_index(index, (n,) * len(index)))
        x = [float(axis.nodes(n)[k]) for axis, k in zip(problem.axes, index)]
        probes.append({"node": node, "index": index, "x": x, "value": float(v[node])})
    return {"min": v.min(), "max": v.max(), "mean": v.mean(), "probes": probes}


def run(
    problem: Problem, sizes: Sequence[int], peer: Callable[[Mdp], Solve], tol: float
) -> tuple[Mdp, Floats, dict[str, Any]]:
    """Solve at each size in turn, starting each from the one before; times are summed."""
    seconds, iterations, v = np.zeros(3), [], np.zeros(sizes[0] ** len(problem.axes))
    for level, n in enumerate(sizes):
        t0 = time.perf_counter()
        mdp = discretise(problem, n)
        t1 = time.perf_counter()
        solve = peer(mdp)
        t2 = time.perf_counter()
        if level:
            v = refine(problem, v, sizes[level - 1], n)
        v = np.where(mdp.frontier, mdp.reward[:, 0], v)
        v, count = solve(v, tol if n == sizes[-1] else 1000 * tol)
        seconds += np.diff([t0, t1, t2, time.perf_counter()])
        iterations.append(count)
    times = zip(("build_s", "load_s", "solve_s", "total_s"), (*seconds, seconds.sum()))
    return mdp, v, {name: round(s, 6) for name, s in times} | {"iterations": iterations}


def assignment(text: str) -> tuple[str, int | float | str]:
    name, value = text.split("=")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main() -> None:
    cli = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    cli.add_argument("workload", choices=WORKLOADS)
    cli.add_argument("size", type=int)
    cli.add_argument("--peer", choices=PEERS, required=True)
    for flag, what in (("--set", "constants of the workload"), ("--opt", "settings of the peer")):
        cli.add_argument(
            flag, type=assignment, nargs="+", action="extend", default=[], metavar="K=V", help=what
        )
    cli.add_argument("--accuracy", type=float, default=1e-6, help="as a share of V's range")
    cli.add_argument("--levels", type=int, default=1, help="grids, coarse to fine, by halving")
    cli.add_argument("--repeat", type=int, default=1, help="report the fastest of this many runs")
    cli.add_argument("--exact", help="an exact V (.npy): gives the range, and the true error")
    cli.add_argument("--save", help="write V here (.npy), with one array axis per grid axis")
    args = cli.parse_args()

    define, constants = WORKLOADS[args.workload]
    if unknown := dict(args.set).keys() - constants.keys():
        cli.error(f"unknown constants {sorted(unknown)}; there are {list(constants)}")
    constants = constants | {name: float(value) for name, value in args.set}
    problem, peer = define(constants), functools.partial(PEERS[args.peer], **dict(args.opt))

    # A tiny grid warms the peer up, and estimates V's range when no exact V is given.
    tiny = [{2: 33, 3: 13, 4: 6}[len(problem.axes)]]
    exact = np.load(args.exact).ravel() if args.exact else None
    spread = np.ptp(run(problem, tiny, scipy_lu, 1e-6)[1] if exact is None else exact)
    run(problem, tiny, peer, 1e-3 * spread)
    idle_mb = peak_mb()

    sizes = [-(-args.size // 2**level) for level in reversed(range(args.levels))]
    timed = functools.partial(run, problem, sizes, peer, args.accuracy * spread)
    mdp, v, first = timed()
    memory = {"peak_rss_mb": peak_mb(), "idle_rss_mb": idle_mb}
    reports = [first] + [timed()[2] for _ in range(args.repeat - 1)]
    report = min(reports, key=lambda r: r["total_s"]) | memory
    report["residual"] = np.abs(mdp.q_values(v).max(axis=1) - v).max()
    report["error_bound"] = np.abs(mdp.bracket(v)).max() / np.ptp(v)
    if exact is not None:
        report["error"] = np.abs(v - exact).max() / spread
    if args.save:
        np.save(args.save, v.reshape(mdp.shape))
    head = {"workload": args.workload, "size": args.size, "constants": constants}
    head |= {"peer": args.peer, "options": dict(args.opt), "levels": args.levels}
    print(json.dumps(head | report | summary(problem, args.size, v)))


if __name__ == "__main__":
    main()
