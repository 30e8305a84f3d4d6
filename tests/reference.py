"""The methods written slowly and obviously, in NumPy, for the fast ones to be tested against."""

import itertools

import numpy as np


def standardise(values, weight):
    centred = values - np.average(values, axis=0, weights=weight)
    spread = np.sqrt(np.average(centred**2, axis=0, weights=weight))
    return np.divide(centred, spread, out=np.zeros_like(centred), where=np.ptp(values, axis=0) > 0)


def sigmoid(neurons, x):
    sums = (x[:, None, :] * neurons[None, :, :-1]).sum(axis=2) + neurons[:, -1]
    return 1 / (1 + np.exp(-sums))


def squared_distances(points, groups=None):
    """Between rows; ∞ from a row to itself, and to the rest of its group."""
    groups = np.arange(len(points)) if groups is None else groups
    distances = sum((axis[:, None] - axis[None]) ** 2 for axis in points.T.astype(float))
    return np.where(groups[:, None] == groups[None], np.inf, distances)


def nearest(points, groups=None):
    return squared_distances(points, groups).argmin(axis=1)


def are_twins(x):
    """For each pair of rows, whether their inputs are identical."""
    return (x[:, None] == x[None]).all(axis=2)


def mean_square(errors, weight):
    return np.average(np.mean(errors**2, axis=1), weights=weight)


def delta_test(points, y, weight=None, groups=None, x=None):
    """Rows that are equally near are averaged over.

    Given the inputs `x` behind the points, only the first of them and its twins are, as in DT-ELM.
    """
    weight = np.ones(len(y)) if weight is None else weight
    distances = squared_distances(points, groups)
    near = distances == distances.min(axis=1, keepdims=True)
    if x is not None:
        twins = are_twins(x)
        own = near & twins
        near = np.where(own.any(axis=1, keepdims=True), own, near & twins[near.argmax(axis=1)])
    gaps = np.mean((y[:, None] - y[None]) ** 2, axis=2)
    return 0.5 * np.average(np.average(gaps, axis=1, weights=near * weight), weights=weight)


def with_intercept(hidden):
    return np.column_stack([np.ones(len(hidden)), hidden])


def least_squares(hidden, y, weight):
    """The readout, and the rank of the layer."""
    root = np.sqrt(weight)[:, None]
    readout, _, rank, _ = np.linalg.lstsq(root * with_intercept(hidden), root * y, rcond=1e-9)
    return readout, rank


def mse(hidden, y, weight):
    readout, rank = least_squares(hidden, y, weight)
    if rank <= hidden.shape[1]:
        return np.inf
    return mean_square(y - with_intercept(hidden) @ readout, weight)


def bic(hidden, y, weight):
    rows = np.sum(weight) ** 2 / np.sum(weight**2)
    return rows * np.log(mse(hidden, y, weight)) + hidden.shape[1] * np.log(rows)


def leave_one_out(hidden, y, weight):
    """Each row's prediction, from a real refit without it."""
    predictions = np.empty_like(y)
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        readout, _ = least_squares(hidden[rest], y[rest], weight[rest])
        predictions[row] = with_intercept(hidden)[row] @ readout
    return predictions


def press(hidden, y, weight):
    return mean_square(y - leave_one_out(hidden, y, weight), weight)


def grow(draw_cluster, x, y, weight, rule, patience, activate=sigmoid, binding=slice(None)):
    """The accepted neurons, the criteria after each, and the number of neurons tried.

    Only the `binding` criteria of the rule need fall.
    """
    x, y = standardise(x, weight), standardise(y, weight)
    neurons, history, best, failures = [], [], np.full(len(rule), np.inf), 0
    clusters, tried = map(draw_cluster, itertools.count()), 0
    while failures < patience:
        cluster = next(clusters)
        tried += len(cluster)
        layers = [activate(np.array([*neurons, neuron]), x) for neuron in cluster]
        errors = [mse(layer, y, weight) for layer in layers]
        winner = np.argmin(errors)
        failures += len(cluster)
        if np.isinf(errors[winner]):
            continue
        values = np.array([criterion(layers[winner], y, weight) for criterion in rule])
        if np.all((values + 1e-13 * np.abs(values) < best)[binding]):
            neurons.append(cluster[winner])
            history.append(values)
            best, failures = values, 0
    return np.array(neurons), np.array(history), tried
