"""The ten estimators. Each setting is that of the function of the same name, and so its default."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar

from jelm.core.fitting import MAX_MEMBERS
from jelm.core.methods import dt_elm, elm, loo_ielm, op_elm
from jelm.core.pool import pool_elm
from jelm.core.settings import size
from jelm.core.types import Method
from jelm.core.weighting import nnls_weights
from jelm.estimators.base import Estimator, with_settings
from jelm.estimators.classifier import Classifier
from jelm.estimators.examples import Examples
from jelm.estimators.incremental import Incremental
from jelm.estimators.regressor import Regressor
from jelm.estimators.training import Plan

Built = TypeVar("Built", bound=Method)

_WEIGHTINGS = {"equal": None, "nnls": nnls_weights}


def _default(function: Any, name: str) -> Any:
    return function.__kwdefaults__[name]


def _method(function: Callable[..., Built], estimator: Estimator) -> Built:
    """Call a method's function with the estimator's values of its settings."""
    settings = estimator.get_params(deep=False)
    return function(**{name: settings[name] for name in inspect.signature(function).parameters})


@with_settings
class _Members(Estimator):
    num_members: int = 1
    weighting: Literal["equal", "nnls"] = "equal"

    def _ensemble_of(self, function: Any) -> Plan:
        if self.weighting not in tuple(_WEIGHTINGS):
            raise ValueError(f"weighting must be 'equal' or 'nnls', not {self.weighting!r}")
        members = size("num_members", self.num_members, most=MAX_MEMBERS)
        return Plan(_method(function, self), members, _WEIGHTINGS[self.weighting])


@with_settings
class _DTELM(_Members):
    num_members: int = 50
    scale: float = _default(dt_elm, "scale")
    spread: float = _default(dt_elm, "spread")
    patience: float = _default(dt_elm, "patience")
    max_neurons: int = _default(dt_elm, "max_neurons")
    cluster_size: int = _default(dt_elm, "cluster_size")
    delta_rows: int = _default(dt_elm, "delta_rows")

    def _plan(self) -> Plan:
        return self._ensemble_of(dt_elm)


@with_settings
class _LOOIELM(_Members):
    scale: float = _default(loo_ielm, "scale")
    spread: float = _default(loo_ielm, "spread")
    patience: float = _default(loo_ielm, "patience")
    max_neurons: int = _default(loo_ielm, "max_neurons")
    cluster_size: int = _default(loo_ielm, "cluster_size")

    def _plan(self) -> Plan:
        return self._ensemble_of(loo_ielm)


@with_settings
class _OPELM(_Members):
    num_neurons: int = _default(op_elm, "num_neurons")
    scale: float = _default(op_elm, "scale")
    trop: bool = _default(op_elm, "trop")
    max_neurons: int = _default(op_elm, "max_neurons")

    def _plan(self) -> Plan:
        return self._ensemble_of(op_elm)


@with_settings
class _ELM(Incremental):
    num_neurons: int = _default(elm, "num_neurons")
    scale: float = _default(elm, "scale")
    ridge: float | None = _default(elm, "ridge")

    def _plan(self) -> Plan:
        return Plan(_method(elm, self), optimistic=False)


@with_settings
class _PoolELM(Estimator):
    max_centres: int = _default(pool_elm, "max_centres")
    max_grids: int = _default(pool_elm, "max_grids")
    effort: float = _default(pool_elm, "effort")

    def _plan(self) -> Plan:
        pool = _method(pool_elm, self)
        return Plan(pool, optimistic=False, unseen_rows=pool.unseen_rows, compress_tails=False)


@with_settings
class PoolELMRegressor(_PoolELM, Regressor):
    """Pool ELM: the most accurate method here, with nothing to tune.

    Args:
        random_state: as in `DTELMRegressor`.
        max_centres, max_grids, effort: as in `jelm.pool_elm`.
    """


@with_settings
class PoolELMClassifier(_PoolELM, Classifier):
    """`PoolELMRegressor` on one-hot classes, with calibrated probabilities and `class_weight`."""

    _outputs_are_probabilities = True


@with_settings
class DTELMRegressor(_DTELM, Regressor):
    """Ensemble DT-ELM: small networks that grow while the BIC and the Delta Test both fall.

    Args:
        random_state: a seed, a NumPy generator, or None for a fresh seed at each fit.
        num_members: how many networks to combine.
        weighting: "equal", or "nnls" for non-negative least squares on leave-one-out predictions.
        scale, spread, patience, max_neurons, cluster_size, delta_rows: as in `jelm.dt_elm`.

    Example:
        model = jelm.DTELMRegressor().fit(X, y)
        lower, upper = model.predict_interval(X_new)
    """


@with_settings
class DTELMClassifier(_DTELM, Classifier):
    """`DTELMRegressor` on one-hot classes, with calibrated probabilities and `class_weight`."""


@with_settings
class LOOIELMRegressor(_LOOIELM, Regressor):
    """LOO-IELM: a network that grows while its leave-one-out error falls.

    Args:
        random_state, num_members, weighting: as in `DTELMRegressor`, with one member by default.
        scale, spread, patience, max_neurons, cluster_size: as in `jelm.loo_ielm`.
    """


@with_settings
class LOOIELMClassifier(_LOOIELM, Classifier):
    """`LOOIELMRegressor` on one-hot classes, with calibrated probabilities and `class_weight`."""


@with_settings
class OPELMRegressor(_OPELM, Regressor):
    """OP-ELM: many neurons, ranked and then pruned by the leave-one-out error.

    Args:
        random_state, num_members, weighting: as in `DTELMRegressor`, with one member by default.
        num_neurons, scale, trop, max_neurons: as in `jelm.op_elm`.
    """


@with_settings
class OPELMClassifier(_OPELM, Classifier):
    """`OPELMRegressor` on one-hot classes, with calibrated probabilities and `class_weight`."""


@with_settings
class ELMRegressor(_ELM, Regressor):
    """The plain ELM: a fixed layer of random neurons under a ridge readout.

    Args:
        random_state: as in `DTELMRegressor`.
        num_neurons, scale, ridge: as in `jelm.elm`.
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The first batch, or `fit`, fixes the encoding and the neurons."""
        examples = Examples.checked(X, y, sample_weight)
        if self.__sklearn_is_fitted__():
            return self._continue(examples)
        return self._begin(examples, ())


@with_settings
class ELMClassifier(_ELM, Classifier):
    """`ELMRegressor` on one-hot classes, with calibrated probabilities and `class_weight`."""

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The first batch, or `fit`, fixes the encoding and the neurons.

        Give `classes` with the first batch unless that batch holds every class.
        """
        if "balanced" in (self.class_weight,):
            raise ValueError("class_weight='balanced' needs all the rows at once: pass a dict")
        examples = Examples.checked(X, y, sample_weight)
        named = None if classes is None else self._named_labels(classes, len(examples.targets))
        if not self.__sklearn_is_fitted__():
            return self._begin(examples, named or self._find_labels(examples))
        for given, known in zip(named or (), self._model.labels, strict=False):
            if given.classes.tolist() != known.classes.tolist():
                raise ValueError(f"classes is {given.classes}, but it was {known.classes} before")
        return self._continue(examples)


ESTIMATORS: dict[str, tuple[type[Regressor], type[Classifier]]] = {
    "dt-elm": (DTELMRegressor, DTELMClassifier),
    "elm": (ELMRegressor, ELMClassifier),
    "op-elm": (OPELMRegressor, OPELMClassifier),
    "loo-ielm": (LOOIELMRegressor, LOOIELMClassifier),
    "pool-elm": (PoolELMRegressor, PoolELMClassifier),
}
