"""DT-ELM with a QR factorisation and a k-d tree: the fair thing to write without JAX."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from experiments.bench.measure import Floats


@dataclass
class Network:
    hidden: Floats
    bic: float = np.inf
    delta: float = np.inf


def grow(x: Floats, y: Floats, seed: int, patience: int = 4000, cluster_size: int = 20) -> Network:
    """One member on standardised inputs, with weights and biases uniform on (−1, 1)."""
    rng, (rows, inputs) = np.random.default_rng(seed), x.shape
    network, wasted = Network(np.empty((rows, 0))), 0
    while wasted < patience:
        span = np.linalg.qr(np.column_stack([np.ones(rows), network.hidden])).Q
        unexplained = y - span @ (y @ span)
        for wasted in range(cluster_size, patience + 1, cluster_size):
            drawn = rng.uniform(-1, 1, (cluster_size, inputs + 1))
            outputs = expit(drawn[:, 1:] @ x.T + drawn[:, :1])
            novel = outputs - (outputs @ span) @ span.T
            savings = (novel @ unexplained) ** 2 / np.einsum("ij,ij->i", novel, novel)
            mse = (unexplained @ unexplained - savings.max()) / rows
            if larger := _if_better(network, outputs[savings.argmax()], mse, y):
                network, wasted = larger, 0
                break
    return network


def _if_better(network: Network, neuron: Floats, mse: float, y: Floats) -> Network | None:
    rows, size = network.hidden.shape
    bic = rows * np.log(mse) + (size + 1) * np.log(rows)
    if bic >= network.bic:
        return None
    hidden = np.column_stack([network.hidden, neuron])
    first, second = KDTree(hidden).query(hidden, 2)[1].T
    # Among identical points, a row is not always its own first match.
    neighbour = np.where(first != np.arange(rows), first, second)
    delta = float(np.mean((y[neighbour] - y) ** 2) / 2)
    return Network(hidden, bic, delta) if delta < network.delta else None
