"""Kernel policy evaluation (Fonteneau et al. 2010, eq. 13 and 63) from existing Python parts.

    python kernel_evaluation.py --workload closed-2d-1e6 --peer scipy --starts 10000
    python kernel_evaluation.py --workload open-2d-1e6 --peer none --save data.npz

Prints one JSON line. `seconds` covers index construction, search and recursion on two threads,
and leaves out imports, compilation, generation and file access. `rss_before_mib` is the peak
resident size before the clock starts. A query with no neighbour is an error.

Peers
    literal      the formula, dense, at every next state: the oracle (n up to about 1e4)
    scipy        cKDTree.query_ball_point(workers=2) and sparse products
    scipy-dual   cKDTree.sparse_distance_matrix, one block of queries per thread
    sklearn      KDTree.query_radius, one block of queries per thread
    nanoflann    pynanoflann radius_neighbors(n_jobs=2)
    numba        hand-written cell list and row kernels (no library does the work)
    none         only write the input, and print the workload's settings
All but `literal` compute a row of weights only if the start states reach it (`--all-rows` turns
that off) and keep it for every stage with the same action or policy.

System: m damped pendulums, x = (p_1..p_m, v_1..v_m) in [-1, 1]^2m, torque u in [-1, 1]^m;
q is p reversed (so the coupling vanishes for m = 1), and clip is to [-0.9, 0.9].
    p' = clip(p + 0.1 v)
    v' = clip(v + 0.1 (-sin p - 0.2 v + 0.5 u + 0.3 (q - p)))
    r  = 1 - mean_i (p_i^2 + 0.1 v_i^2 + 0.01 u_i^2)
Sample: x and u uniform and independent, from default_rng(seed). In the open-loop workloads
`actions` is an int64 vector of indices 0, 1, 2, for the torques -1, 0, 1.
Starts: uniform in [-0.9, 0.9]^2m from default_rng(seed + 1); the first is p = 0.5, v = 0.
Policies, t = 0 .. T-1:
    open      action index (t div 5) mod 3
    fixed     u = -0.8 tanh(p + v)
    varying   u = -0.8 tanh(p + v + 0.5 sin(0.5 t))
Epanechnikov kernel 1 - z^2, no discount, distance |x - x'|_2 (+ |u - u'|_2 in closed loop).
WORKLOADS gives m, n, T and b; each b yields about 30 neighbours away from the boundary,
and is scaled to keep them when --rows changes n.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import resource
import time
from array import array
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray as Array
from scipy.sparse import coo_array, csr_array
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

WORKLOADS = {  # name: (policy, m, n, T, b)
    "open-2d-1e4": ("open", 1, 10**4, 50, 0.107),
    "open-2d-1e6": ("open", 1, 10**6, 50, 0.0107),
    "closed-2d-1e4": ("fixed", 1, 10**4, 50, 0.225),
    "closed-2d-1e6": ("fixed", 1, 10**6, 50, 0.0486),
    "closed-2d-varying-1e5": ("varying", 1, 10**5, 20, 0.105),
    "closed-4d-1e6": ("fixed", 2, 10**6, 20, 0.35),
}
KERNELS: dict[str, Callable[[Array], Array]] = {  # on 0 <= z <= 1
    "triangular": lambda z: 1 - z,
    "epanechnikov": lambda z: 1 - z * z,
    "biweight": lambda z: (1 - z * z) ** 2,
}
THREADS, BLOCK = 2, 8192
Pairs = tuple[Array, Array, Array]  # query number (ascending), transition number, distance


@dataclass(frozen=True)
class Problem:
    observations: Array
    actions: Array  # (n,) integers for eq. 13, (n, k) floats for eq. 63
    rewards: Array
    next_observations: Array
    stages: list[Hashable]  # one key per stage; equal keys mean the same policy
    policy: Callable[[Hashable, Array], Array]  # (key, states) -> actions
    bandwidth: float
    kernel: str = "epanechnikov"
    discount: float = 1.0

    @property
    def finite(self) -> bool:
        return self.actions.ndim == 1

    @property
    def gap(self) -> float:
        """Finite actions placed this far apart are never neighbours: eq. 63 becomes eq. 13."""
        return 4 + 4 * self.bandwidth

    def points(self, states: Array, actions: Array) -> Array:
        return np.column_stack([actions * self.gap if self.finite else actions, states])


def literal(p: Problem, starts: Array) -> Array:
    def weights(key: Hashable, x: Array) -> Array:
        u = p.policy(key, x)
        z = cdist(x, p.observations)
        if not p.finite:
            z += cdist(u, p.actions)
        w = KERNELS[p.kernel](np.minimum(z / p.bandwidth, 1))
        if p.finite:
            w *= u[:, None] == p.actions
        total = w.sum(axis=1, keepdims=True)
        if not total.all():
            raise ValueError("a query has no neighbour")
        return w / total

    dense = {key: weights(key, p.next_observations) for key in set(p.stages[1:])}
    value = np.zeros(len(p.rewards))
    for key in reversed(p.stages[1:]):
        value = dense[key] @ (p.rewards + p.discount * value)
    return weights(p.stages[0], starts) @ (p.rewards + p.discount * value)


def coarse_order(x: Array) -> Array:
    """Nearby states get nearby numbers, which makes the search and the products cache-friendly."""
    per_axis, cell = int(2 ** (15 / x.shape[1])), np.zeros(len(x), np.uint16)
    for c in x.T:
        cell = cell * per_axis + ((c - c.min()) * (0.999 * per_axis / (np.ptp(c) or 1))).astype(
            np.uint16
        )
    return np.argsort(cell, kind="stable")


class TreePeer:
    """Searches the Euclidean ball of radius b, which contains the sum-of-norms ball."""

    def __init__(self, p: Problem, name: str) -> None:
        self.p, self.name, self.order = p, name, coarse_order(p.observations)
        self.z = p.points(p.observations, p.actions).take(self.order, axis=0)
        self.threads = 1 if name in ("scipy", "nanoflann") else THREADS  # those two bring their own
        if name == "sklearn":
            from sklearn.neighbors import KDTree

            self.tree = KDTree(self.z)
        elif name == "nanoflann":
            import pynanoflann

            self.tree = pynanoflann.KDTree(leaf_size=32, radius=p.bandwidth)
            self.tree.fit(self.z)
        else:
            self.tree = cKDTree(self.z, leafsize=32, balanced_tree=False, compact_nodes=False)

    def pairs(self, q: Array) -> Pairs:
        b, d = self.p.bandwidth, None
        if self.name == "scipy-dual":
            near = cKDTree(q, leafsize=1, balanced_tree=False)
            e = near.sparse_distance_matrix(self.tree, b, output_type="ndarray")
            e = e[
                coo_array(
                    (np.arange(len(e)), (e["i"], np.arange(len(e)))), shape=(len(q), len(e) + 1)
                )
                .tocsr()
                .data
            ]  # counting sort by query
            i, j, d = e["i"], e["j"], e["v"]
        else:
            if self.name == "scipy":
                found = self.tree.query_ball_point(q, b, workers=THREADS, return_sorted=False)
                j = np.fromiter(itertools.chain.from_iterable(found), np.intp)
            elif self.name == "sklearn":
                found, d = self.tree.query_radius(q, b, return_distance=True)
                j, d = np.concatenate(found), np.concatenate(d)
            else:
                d, found = self.tree.radius_neighbors(q, n_jobs=THREADS)
                j, d = np.concatenate(found), np.concatenate(d)
            i = np.repeat(np.arange(len(q)), [len(f) for f in found])
        if d is None or not self.p.finite:
            k = q.shape[1] - self.p.observations.shape[1]
            delta = self.z.take(j, axis=0) - q.take(i, axis=0)
            du, dx = (np.sqrt(np.einsum("ij,ij->i", a, a)) for a in (delta[:, :k], delta[:, k:]))
            d = du + dx
        keep = np.flatnonzero(d < b)
        return i[keep], j[keep], d[keep]

    @staticmethod
    def mark(w: csr_array, rows: Array, reached: Array) -> None:
        reached[w[rows].indices] = True

    @staticmethod
    def apply(w: csr_array, rows: Array, target: Array) -> Array:
        return (w @ target)[rows] if 2 * len(rows) > w.shape[0] else w[rows] @ target


class NumbaPeer:
    """Transitions sorted into cells of side b; a query scans the runs of cells it can touch."""

    def __init__(self, p: Problem, name: str) -> None:
        z = p.points(p.observations, p.actions)
        self.threads, self.b = THREADS, p.bandwidth
        self.sort, self.scan, self._mark, self._apply = numba_kernels(
            z.shape[1] - p.observations.shape[1], z.shape[1]
        )
        self.side = np.full(z.shape[1], p.bandwidth)
        if p.finite:
            self.side[0] = p.gap
        self.low = np.array([c.min() for c in z.T]) - self.side / 2
        self.shape = ((np.array([c.max() for c in z.T]) - self.low) / self.side).astype(
            np.int64
        ) + 1
        self.z, self.order, self.first = self.sort(z, self.low, self.side, self.shape)

    def pairs(self, q: Array) -> Pairs:
        return self.scan(q, self.z, self.first, self.low, self.side, self.shape, self.b)

    def mark(self, w: csr_array, rows: Array, reached: Array) -> None:
        self._mark(w.indptr, w.indices, rows, reached)

    def apply(self, w: csr_array, rows: Array, target: Array) -> Array:
        return self._apply(w.indptr, w.indices, w.data, rows, target)


@functools.cache
def numba_kernels(k: int, dim: int) -> tuple[Callable[..., Any], ...]:
    """Compiled for points of `dim` coordinates, the first `k` being the action."""
    import numba

    numba.set_num_threads(min(THREADS, numba.config.NUMBA_NUM_THREADS))

    @numba.njit
    def sort(z: Array, low: Array, side: Array, shape: Array) -> tuple[Array, Array, Array]:
        cell, first = np.zeros(len(z), np.int64), np.zeros(shape.prod() + 2, np.int32)
        for row in range(len(z)):
            for a in range(dim):
                cell[row] = cell[row] * shape[a] + int((z[row, a] - low[a]) / side[a])
            first[cell[row] + 2] += 1
        for c in range(1, len(first)):
            first[c] += first[c - 1]
        out, order = np.empty_like(z), np.empty(len(z), np.int64)
        for row in range(len(z)):
            at = first[cell[row] + 1]
            first[cell[row] + 1] += 1
            order[at] = row
            for a in range(dim):
                out[at, a] = z[row, a]
        return out, order, first

    @numba.njit(nogil=True)
    def scan_one(
        q: Array,
        z: Array,
        first: Array,
        low: Array,
        side: Array,
        shape: Array,
        b: float,
        lo: Array,
        hi: Array,
        at: Array,
        js: Array,
        ds: Array,
        size: int,
    ) -> int:
        """Appends the neighbours of q; returns the new size, or -1 if the buffers are too short."""
        for a in range(dim):
            at[a] = lo[a] = max(0, int(np.floor((q[a] - b - low[a]) / side[a])))
            hi[a] = min(shape[a] - 1, int(np.floor((q[a] + b - low[a]) / side[a])))
            if lo[a] > hi[a]:
                return size
        while True:
            cell, su, sx = 0, 0.0, 0.0
            for a in range(dim - 1):
                cell = (cell + at[a]) * shape[a + 1]
                edge = low[a] + at[a] * side[a]
                e = max(edge - q[a], q[a] - edge - side[a], 0.0) ** 2
                su, sx = (su + e, sx) if a < k else (su, sx + e)
            if np.sqrt(su) + np.sqrt(sx) < b:
                begin, end = first[cell + lo[dim - 1]], first[cell + hi[dim - 1] + 1]
                if size + end - begin > len(js):
                    return -1
                for row in range(begin, end):
                    su, sx = 0.0, 0.0
                    for a in range(dim):
                        e = (z[row, a] - q[a]) ** 2
                        su, sx = (su + e, sx) if a < k else (su, sx + e)
                    if dim <= 3 or su + sx < b * b:
                        js[size], ds[size] = row, np.sqrt(su) + np.sqrt(sx)
                        size += ds[size] < b
            a = dim - 2
            while a >= 0 and at[a] == hi[a]:
                at[a] = lo[a]
                a -= 1
            if a < 0:
                return size
            at[a] += 1

    @numba.njit(nogil=True)
    def scan(
        q: Array, z: Array, first: Array, low: Array, side: Array, shape: Array, b: float
    ) -> Pairs:
        lo, hi, at = np.empty(dim, np.int64), np.empty(dim, np.int64), np.empty(dim, np.int64)
        room = 40 * len(q) + 1024
        while True:
            size, qs, js, ds = 0, np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
            for i in range(len(q)):
                end = scan_one(q[i], z, first, low, side, shape, b, lo, hi, at, js, ds, size)
                if end < 0:
                    break
                qs[size:end], size = i, end
            else:
                return qs[:size], js[:size], ds[:size]
            room *= 4

    @numba.njit
    def mark(indptr: Array, indices: Array, rows: Array, reached: Array) -> None:
        for row in rows:
            for e in range(indptr[row], indptr[row + 1]):
                reached[indices[e]] = True

    @numba.njit(parallel=True)
    def apply(indptr: Array, indices: Array, data: Array, rows: Array, target: Array) -> Array:
        out = np.empty(len(rows))
        for i in numba.prange(len(rows)):
            total = 0.0
            for e in range(indptr[rows[i]], indptr[rows[i] + 1]):
                total += data[e] * target[indices[e]]
            out[i] = total
        return out

    return sort, scan, mark, apply


def evaluate(
    p: Problem, starts: Array, name: str, all_rows: bool = False
) -> tuple[Array, dict[str, float]]:
    """The estimates at `starts`, and how much search they took."""
    if name == "literal":
        return literal(p, starts), {}
    peer = (NumbaPeer if name == "numba" else TreePeer)(p, name)
    n, rewards = len(p.rewards), p.rewards[peer.order]
    indptr, indices, data = array("i", [0]), array("i"), array("d")  # one growing CSR matrix

    def block(q: Array) -> tuple[Array, Array, Array]:
        i, j, d = peer.pairs(q)
        bounds = np.searchsorted(i, np.arange(len(q) + 1, dtype=i.dtype))
        if not np.diff(bounds).all():
            raise ValueError("a query has no neighbour")
        w = KERNELS[p.kernel](d / p.bandwidth)
        w /= np.repeat(np.add.reduceat(w, bounds[:-1]), np.diff(bounds))
        return bounds[1:], j.astype(np.int32, copy=False), w

    def add_rows(key: Hashable, x: Array) -> Array:
        q, before = p.points(x, p.policy(key, x)), len(indptr) - 1
        size = min(BLOCK, max(256, -(-len(q) // peer.threads)))
        blocks = [q[at : at + size] for at in range(0, len(q), size)]
        for ends, j, w in (pool.map if len(blocks) > 1 else map)(block, blocks):
            for store, new in (
                (indptr, (ends + len(data)).astype(np.int32)),
                (indices, j),
                (data, w),
            ):
                store.frombytes(new.view(np.uint8).data)
        return np.arange(before, before + len(q), dtype=np.int32)

    def matrix() -> csr_array:
        w = csr_array((len(indptr) - 1, n))  # views: the constructor would copy and check
        w.indptr, w.indices, w.data = np.asarray(indptr), np.asarray(indices), np.asarray(data)
        return w

    row_of = {key: np.zeros(n, np.int32) for key in set(p.stages)}  # 1 + row; 0: not computed
    with ThreadPoolExecutor(peer.threads) as pool:
        plan = [(np.arange(0), add_rows(p.stages[0], starts))]
        for key in p.stages[1:]:
            reached = np.full(n, all_rows)
            if not all_rows:
                peer.mark(matrix(), plan[-1][1], reached)
            needed = np.flatnonzero(reached)
            known = row_of[key]
            new = needed[known[needed] == 0]
            known[new] = 1 + add_rows(key, p.next_observations[peer.order[new]])
            plan.append((needed.astype(np.int32), known[needed] - 1))
    w, target = matrix(), rewards.copy()
    for needed, rows in reversed(plan[1:]):
        target[needed] = rewards[needed] + p.discount * peer.apply(w, rows, target)
    work = {
        "queries": w.shape[0],
        "neighbours_mean": round(w.nnz / w.shape[0], 1),
        "neighbours_min": int(np.diff(w.indptr).min()),
    }
    return peer.apply(w, plan[0][1], target), work


def generate(finite: bool, m: int, n: int, seed: int) -> dict[str, Array]:
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (n, 2 * m))
    actions = rng.integers(0, 3, n) if finite else rng.uniform(-1, 1, (n, m))
    p, v, u = x[:, :m], x[:, m:], actions[:, None] - 1.0 if finite else actions
    force = -np.sin(p) - 0.2 * v + 0.5 * u + 0.3 * (p[:, ::-1] - p)
    return {
        "observations": x,
        "actions": actions,
        "rewards": 1 - (p**2 + 0.1 * v**2 + 0.01 * u**2).mean(axis=1),
        "next_observations": np.hstack([p + 0.1 * v, v + 0.1 * force]).clip(-0.9, 0.9),
    }


def control(kind: str, m: int, horizon: int) -> tuple[list[Any], Callable[[Any, Array], Array]]:
    if kind == "open":
        return [t // 5 % 3 for t in range(horizon)], lambda action, x: np.full(len(x), action)
    shifts = [0.5 * np.sin(0.5 * t) if kind == "varying" else 0.0 for t in range(horizon)]
    return shifts, lambda shift, x: -0.8 * np.tanh(x[:, :m] + x[:, m:] + shift)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--workload", choices=WORKLOADS, required=True)
    parser.add_argument(
        "--peer",
        default="scipy-dual",
        choices=["literal", "scipy", "scipy-dual", "sklearn", "nanoflann", "numba", "none"],
    )
    parser.add_argument("--starts", type=int, default=1, help="number of start states")
    parser.add_argument("--rows", type=int, help="number of transitions, if not the workload's")
    parser.add_argument("--horizon", type=int, help="number of stages, if not the workload's")
    parser.add_argument("--save-estimates", metavar="NPY", help="the estimate at every start")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--repeat", type=int, default=1, help="report the fastest of this many runs"
    )
    parser.add_argument("--all-rows", action="store_true", help="query every next state")
    for verb in ("load", "save"):
        parser.add_argument(f"--{verb}", metavar="NPZ", help="the transitions")
        parser.add_argument(f"--{verb}-starts", metavar="NPY", help="the start states")
    args = parser.parse_args()

    kind, m, n, horizon, b = WORKLOADS[args.workload]
    horizon = args.horizon or horizon
    if args.rows:
        n, b = args.rows, b * (n / args.rows) ** (1 / (2 * m if kind == "open" else 3 * m))
    fields = ("observations", "actions", "rewards", "next_observations")
    source = np.load(args.load) if args.load else generate(kind == "open", m, n, args.seed)
    sample: dict[str, Any] = {field: source[field] for field in fields}
    starts = np.random.default_rng(args.seed + 1).uniform(-0.9, 0.9, (args.starts, 2 * m))
    starts[0] = [0.5] * m + [0.0] * m
    if args.load_starts:
        starts = np.load(args.load_starts)
    if args.save:
        np.savez(args.save, **sample)
    if args.save_starts:
        np.save(args.save_starts, starts)
    stages, policy = control(kind, m, horizon)
    if args.peer == "none":
        settings = {"policy": kind, "pendulums": m, "rows": n, "horizon": horizon, "bandwidth": b}
        print(json.dumps(settings))
        return
    problem = Problem(**sample, stages=stages, policy=policy, bandwidth=b)

    small = {field: values[:200] for field, values in sample.items()}  # imports and compiles
    evaluate(replace(problem, **small, stages=stages[:3], bandwidth=9.0), starts[:1], args.peer)
    before, seconds = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, []
    for _ in range(args.repeat):
        clock = time.perf_counter()
        estimates, work = evaluate(problem, starts, args.peer, args.all_rows)
        seconds.append(time.perf_counter() - clock)
    if args.save_estimates:
        np.save(args.save_estimates, estimates)
    print(
        json.dumps(
            {
                "workload": args.workload,
                "peer": args.peer,
                "starts": len(starts),
                "all_rows": args.all_rows,
                "seconds": round(min(seconds), 6),
                "peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
                "rss_before_mib": before // 1024,
                **work,
                "estimates": estimates[:3].tolist(),
                "mean_estimate": float(estimates.mean()),
            }
        )
    )


if __name__ == "__main__":
    main()
