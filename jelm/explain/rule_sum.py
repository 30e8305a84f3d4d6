"""A fitted Rule ELM as one sum of rules, whatever its members, and the outputs that it explains."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np

from jelm.core.model import Network
from jelm.core.rules.neurons import Rules, rule
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.fitted import Fitted


class NoRulesError(ValueError, AttributeError):
    """An AttributeError too, so that `hasattr(model, "rules_")` answers."""


class RuleSum(NamedTuple):
    """intercept + Σ weights · rule is what the ensemble outputs before it is bounded.

    A rule's factors in use come first, the oldest leading. The arrays of a `Background` are in the
    order of these rules and factors, so that order is part of the model file's format.
    """

    inputs: Ints  # (rules, depth)
    thresholds: Floats  # (rules, depth)
    slopes: Floats  # (rules, depth); 0 for a factor that is not in use
    columns: Ints  # (rules, depth): the column of X behind each factor, or -1
    weights: Floats  # (rules, outputs)
    intercept: Floats  # (outputs,)

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        if not has_rules(fitted):
            raise NoRulesError(
                "only a Rule ELM has rules and exact contributions: fit with --method rule-elm, or "
                "in Python with RuleELMRegressor or RuleELMClassifier. To explain the predictions "
                "of this model, see the shap recipe in docs/recipes.md"
            )
        network: Any = fitted.ensemble.network
        shares = np.asarray(fitted.ensemble.member_weights, np.float64)
        weights = shares[:, None, None] * np.asarray(network.readout) * fitted.scale.spread
        kept = weights.any(axis=2)
        parts = [np.asarray(part)[kept][:, ::-1] for part in network.neurons]
        order = np.argsort(parts[-1] == 0, axis=1, kind="stable")
        inputs, thresholds, slopes = (np.take_along_axis(part, order, axis=1) for part in parts)
        inputs = np.where(slopes != 0, inputs, 0)
        columns = np.where(slopes != 0, fitted.encoder.sources[inputs], -1)
        intercept = shares @ np.asarray(network.intercept) * fitted.scale.spread
        return cls(
            inputs, thresholds, slopes, columns, weights[kept], intercept + fitted.scale.centre
        )

    @property
    def rules(self) -> Rules:
        return Rules(*self[:3])  # type: ignore[arg-type]


def has_rules(fitted: Fitted) -> bool:
    network = fitted.ensemble.network
    return isinstance(network, Network) and network.activate is rule


def log_odds(chances: Sequence[Floats]) -> Floats:
    """From each target's probabilities: of two classes, the log-odds of the second.

    Of more, each class's log-probability less the mean of them all, which a softmax undoes.
    """
    logs = (np.log(np.maximum(each, 1e-300)) for each in chances)
    return np.hstack(
        [np.diff(log) if log.shape[1] == 2 else log - log.mean(axis=1)[:, None] for log in logs]
    )


def calibration(fitted: Fitted) -> tuple[Floats, Floats]:
    """The matrix and offset that turn the ensemble's outputs into predictions, or into log-odds."""
    count = len(fitted.scale.centre)
    if not fitted.labels:
        return np.eye(count), np.zeros(count)
    ends = np.cumsum([target.width for target in fitted.labels])
    corners = np.hsplit(np.vstack([np.zeros(count), np.eye(count)]), ends[:-1])
    odds = log_odds([softmax(x) for softmax, x in zip(fitted.softmaxes, corners, strict=True)])
    return odds[1:] - odds[0], odds[0]


def output_names(fitted: Fitted) -> list[Any]:
    """A target's position, a class, or with several targets of classes a pair of the two."""
    if not fitted.labels:
        return list(range(len(fitted.scale.centre)))
    classes = [target.classes.tolist()[-target.width :] for target in fitted.labels]
    if len(classes) == 1:
        return list(classes[0])
    return [(target, label) for target, labels in enumerate(classes) for label in labels]


def find_output(fitted: Fitted, output: Any) -> Floats:
    """The combination of the predictions, or of the log-odds, that `output` names."""
    names = output_names(fitted)
    each = np.eye(len(names))
    if output is None and len(names) == 1:
        return each[0]  # type: ignore[no-any-return]
    choices = dict(zip(names, each, strict=True))
    for target, labels in enumerate(fitted.labels):
        if labels.width == 1:
            first, second = (
                label if len(fitted.labels) == 1 else (target, label)
                for label in labels.classes.tolist()
            )
            choices[first] = -choices[second]
    if isinstance(output, Integral) and not any(isinstance(name, Real) for name in choices):
        by_class = len(fitted.labels) == 1  # a position, which no label can be mistaken for
        listed = fitted.labels[0].classes.tolist() if by_class else names
        output = listed[int(output)] if 0 <= int(output) < len(listed) else output
    if output not in list(choices):
        some = ", ".join(map(repr, list(choices)[:12])) + ", …" * (len(choices) > 12)
        given = "" if output is None else f", not {output!r}"
        raise ValueError(f"say which output to explain: output= is one of {some}{given}")
    return choices[output]
