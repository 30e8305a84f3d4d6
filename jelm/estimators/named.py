"""The estimators. Each setting is that of the function of the same name, and so is its default."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import is_classifier

from jelm import losses
from jelm.core.loss import Loss, checked_loss
from jelm.core.methods import dt_elm, elm, loo_ielm, op_elm, pool_elm, rule_elm
from jelm.core.settings import settings_of, size, with_changes
from jelm.core.types import Method, checked_method
from jelm.estimators.base import ClassifierBase, Estimator, RegressorBase
from jelm.tabular.targets import Labels
from jelm.training.batches import fit_batch
from jelm.training.examples import Examples, as_targets
from jelm.training.scorecard import MAX_RULES, scorecard
from jelm.training.sums import Stream

NOT_SAVED = "not saved"
LOSSES = "squared_error", "poisson", "tweedie", "gamma", "huber", "quantile"
_OF_METHOD = "method__"
_ENSEMBLE_PENALTY = 0.75  # of Rule ELM: members that overfit a little average to a better model


def _default(function: Any, name: str) -> Any:
    return inspect.signature(function).parameters[name].default


class _Named(Estimator):
    _function: ClassVar[Callable[..., Method]]

    def _method(self, **chosen: Any) -> Method:
        """Call the function with the estimator's values of its settings."""
        settings, function = self.get_params(deep=False) | chosen, type(self)._function
        # The estimator fits the links itself, on raw inputs, and constrains the encoded ones.
        names = inspect.signature(function).parameters.keys() - {"direct_links", "monotonic_cst"}
        return function(**{name: settings[name] for name in names & settings.keys()})

    def simplify(self, X: Any, max_rules: int = 20, *, y: Any = None) -> Any:
        """A scorecard: a new Rule ELM of at most `max_rules` sharp rules, that is what it prints.

        It follows this model on the rows of X, and its `fidelity_` says how closely. It keeps
        monotonic constraints. A regressor's has intervals if you give the rows' targets, `y`.
        """
        most = size("max_rules", max_rules, most=MAX_RULES)
        fitted = scorecard(self._model, self._rows(X), y, most, self.n_jobs)
        short = RuleELMClassifier() if is_classifier(self) else RuleELMRegressor()
        shared = short.get_params().keys() & self.get_params(deep=False).keys()
        settings = {name: deepcopy(getattr(self, name)) for name in shared}
        short.set_params(**settings | {"num_members": 1, "max_neurons": most})
        return short._keep(Stream(fitted), deepcopy(self.metadata_))


class _Members(_Named):
    num_members: int = 1
    weighting: Literal["equal", "nnls"] = "equal"


class _DTELM(_Members):
    _function = dt_elm
    num_members: int = 50
    scale: float = _default(dt_elm, "scale")
    spread: float = _default(dt_elm, "spread")
    patience: float = _default(dt_elm, "patience")
    max_neurons: int = _default(dt_elm, "max_neurons")
    cluster_size: int = _default(dt_elm, "cluster_size")
    delta_rows: int = _default(dt_elm, "delta_rows")


class _LOOIELM(_Members):
    _function = loo_ielm
    scale: float = _default(loo_ielm, "scale")
    spread: float = _default(loo_ielm, "spread")
    patience: float = _default(loo_ielm, "patience")
    max_neurons: int = _default(loo_ielm, "max_neurons")
    cluster_size: int = _default(loo_ielm, "cluster_size")


class _OPELM(_Members):
    _function = op_elm
    num_neurons: int = _default(op_elm, "num_neurons")
    scale: float = _default(op_elm, "scale")
    trop: bool = _default(op_elm, "trop")
    max_neurons: int = _default(op_elm, "max_neurons")


class _ELM(_Named):
    _function = elm
    num_neurons: int = _default(elm, "num_neurons")
    scale: float = _default(elm, "scale")
    ridge: float | None = _default(elm, "ridge")
    forgetting: float = 1.0

    def _add_batch(self, examples: Examples, labels: tuple[Labels, ...] | None = None) -> Self:
        stream = None
        if self.__sklearn_is_fitted__():
            self._rows(examples.rows)
            stream = Stream(self._fitted, self._sample, self._first_rows)
        stream = fit_batch(self._spec(), stream, examples, labels)
        return self._keep(stream, getattr(self, "metadata_", {}))


class _RuleELM(_Members):
    _function = rule_elm
    num_members: int = 12
    depth: int = _default(rule_elm, "depth")
    penalty: float | None = None
    ridge: float | None = _default(rule_elm, "ridge")
    monotonic_cst: Mapping[Any, int] | Sequence[int] | None = None
    patience: float = _default(rule_elm, "patience")
    max_neurons: int = _default(rule_elm, "max_neurons")
    max_rows: int = _default(rule_elm, "max_rows")

    def _method(self, **chosen: Any) -> Method:
        suited = _default(rule_elm, "penalty") if self.num_members == 1 else _ENSEMBLE_PENALTY
        penalty = suited if self.penalty is None else self.penalty
        return super()._method(penalty=penalty, loss=self._loss())

    def _loss(self) -> Loss | None:
        return losses.softmax()


class _PoolELM(_Named):
    _function = pool_elm
    max_centres: int = _default(pool_elm, "max_centres")
    max_grids: int = _default(pool_elm, "max_grids")
    effort: float = _default(pool_elm, "effort")


class _AnyMethod(_Members):
    method: Method | None = None

    _pads_columns = False  # a user's own neurons would not know to ignore them

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings. With `deep`, also the method's, under names such as `method__patience`."""
        nested = settings_of(self.method) if deep else {}
        own: dict[str, Any] = super().get_params(deep=deep)
        return own | {_OF_METHOD + name: value for name, value in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """Change settings. One such as `method__patience` makes a new method from the old one."""
        names = [name for name in params if name.startswith(_OF_METHOD)]
        if changes := {name.removeprefix(_OF_METHOD): params.pop(name) for name in names}:
            params["method"] = with_changes(_as_method(params.get("method", self.method)), changes)
        super().set_params(**params)
        return self

    def _method(self, **chosen: Any) -> Method:
        return _as_method(self.method)


def _as_method(setting: Any) -> Method:
    if isinstance(setting, str) and setting == NOT_SAVED:
        raise ValueError("a model file holds no method: call set_params(method=...) to refit")
    return dt_elm() if setting is None else checked_method(setting)


class PoolELMRegressor(_PoolELM, RegressorBase):
    """Pool ELM: the most accurate method here, with nothing to tune.

    It also has the settings that all regressors share: see `Regressor`.

    Args:
        max_centres: bounds the radial neurons. The pool has none, so every value gives one model.
        max_grids: the most boosted trees in a fold.
        effort: multiplies the steps that train the networks.
    """


class PoolELMClassifier(_PoolELM, ClassifierBase):
    """Pool ELM for classes, with calibrated probabilities: the most accurate method here.

    It has the settings of `PoolELMRegressor` except `time`, and `class_weight`: see `Classifier`.
    """


class RuleELMRegressor(_RuleELM, RegressorBase):
    """Rule ELM: a sum of short rules, such as "carat above 1.02 and clarity is not I1".

    It also has the settings that all regressors share: see `Regressor`.

    Args:
        num_members, weighting: how many networks to combine, and how. One is short enough to read.
        depth: the most conditions in a rule.
        penalty: the price of a rule, as a multiple of BIC's. A higher one gives fewer rules. The
            default is 1 for one network. An ensemble takes 0.75, or 1.5 if that is clearly better
            on the rows that its first two members leave out.
        ridge: shrinks the rules' effects, in proportion to the noise. The default suits the loss.
        monotonic_cst: a dict from column to 1, if the prediction may only rise with that column, or
            to −1, if it may only fall. A list with 1, −1 or 0 for each column serves too. The
            columns hold numbers, dates or ordered categories.
        patience: growth stops after this many unsuccessful rules in a row.
        max_neurons: the most rules in a network.
        max_rows: with more rows than this, each network grows on its own sample of them.
        loss: "squared_error", "poisson" for counts, "tweedie" for costs that may be 0, "gamma" for
            positive ones, "huber" against outliers, "quantile", or a `jelm.losses.Loss`. For an
            exposure, give the rate as `y` and the exposure as `sample_weight`.
        quantile: the one to predict, under the loss "quantile".
    """

    loss: str | Loss = "squared_error"
    quantile: float = 0.5

    def _loss(self) -> Loss | None:
        if not isinstance(self.loss, str):
            return checked_loss(self.loss)
        if self.loss == NOT_SAVED:
            raise ValueError("a model file holds no Loss: call set_params(loss=...) to refit")
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {LOSSES} or a Loss, not {self.loss!r}")
        if self.loss == "quantile":
            return losses.quantile(self.quantile)
        if self.quantile != 0.5:
            raise ValueError(f"quantile={self.quantile!r} needs loss='quantile'")
        return None if self.loss == "squared_error" else getattr(losses, self.loss)()


class RuleELMClassifier(_RuleELM, ClassifierBase):
    """Rule ELM for classes: the log-odds are a sum of short rules.

    It has the settings of `RuleELMRegressor`, but for `time`, `direct_links` and the loss, and
    `class_weight`: see `Classifier`. With two classes, `monotonic_cst` constrains the probability
    of the second.
    """


class DTELMRegressor(_DTELM, RegressorBase):
    """Ensemble DT-ELM: small networks that grow while the BIC and the Delta Test both fall.

    It also has the settings that all regressors share: see `Regressor`.

    Args:
        scale: the size of the random weights.
        spread: each neuron's own scale lies within this factor of `scale`.
        patience: growth stops after this many unsuccessful neurons in a row.
        max_neurons: the capacity of a network.
        cluster_size: neurons are drawn this many at a time, and the best is tried.
        delta_rows: with more rows than this, the Delta Test uses a subsample.
        num_members, weighting: how many networks to combine, and how.

    Example:
        model = jelm.DTELMRegressor().fit(X, y)
        lower, upper = model.predict_interval(X_new)
    """


class DTELMClassifier(_DTELM, ClassifierBase):
    """Ensemble DT-ELM on one-hot classes, with calibrated probabilities.

    It has the settings of `DTELMRegressor` except `time`, and `class_weight`: see `Classifier`.
    """


class LOOIELMRegressor(_LOOIELM, RegressorBase):
    """LOO-IELM: a network that grows while its leave-one-out error falls.

    It has the settings of `DTELMRegressor` except `delta_rows`, with defaults of its own.
    """


class LOOIELMClassifier(_LOOIELM, ClassifierBase):
    """LOO-IELM on one-hot classes, with calibrated probabilities.

    It has the settings of `LOOIELMRegressor` except `time`, and `class_weight`: see `Classifier`.
    """


class OPELMRegressor(_OPELM, RegressorBase):
    """OP-ELM: many neurons, ranked and then pruned by the leave-one-out error.

    It also has the settings that all regressors share: see `Regressor`.

    Args:
        num_neurons: drawn beside one linear neuron for each input.
        scale: the size of the tanh neurons' random weights.
        trop: TROP-ELM, which gives the kept neurons a ridge.
        max_neurons: the most to rank and keep.
        num_members, weighting: how many networks to combine, and how.
    """


class OPELMClassifier(_OPELM, ClassifierBase):
    """OP-ELM on one-hot classes, with calibrated probabilities.

    It has the settings of `OPELMRegressor` except `time`, and `class_weight`: see `Classifier`.
    """


class Regressor(_AnyMethod, RegressorBase):
    """Any method as an estimator, with DataFrames, intervals and `GridSearchCV`.

    Args:
        method: such as `jelm.elm(neurons=jelm.waves())`. The default is `jelm.dt_elm()`.
        num_members: how many networks to combine.
        weighting: "equal", or "nnls" for non-negative least squares on leave-one-out predictions.
        time: the name or position of a time column. Predictions follow its trend and cycles.
        direct_links: add a linear function of the numeric columns, which has no bounds.
        min_frequency: in a column of more than 20 labels, the fewest rows, or the least share of
            them, for which a label is stored. The rest count as "other". One row is never enough.
        random_state: a seed, a NumPy generator, or None for a fresh seed at each fit.
        n_jobs: the most threads. The default is one for each core.

    Example:
        method = jelm.growing_elm(jelm.relus(), [jelm.bic()])
        model = jelm.Regressor(method=method, num_members=10).fit(X, y)
    """


class Classifier(_AnyMethod, ClassifierBase):
    """Any method on one-hot classes, with calibrated probabilities.

    It has the settings of `Regressor` except `time`, and one more.

    Args:
        class_weight: "balanced", a dict from label to factor, or one dict for each target.
    """


class ELMRegressor(_ELM, RegressorBase):
    """The plain ELM: a fixed layer of random neurons under a ridge readout.

    It also has the settings that all regressors share: see `Regressor`.

    Args:
        num_neurons: the size of the layer.
        scale: the size of the random weights.
        ridge: the readout's penalty. The default chooses it by generalised cross-validation.
        forgetting: what each row multiplies the weight of all earlier rows by.
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The first rows, or `fit`, fix the encoding and the neurons."""
        return self._add_batch(Examples.checked(X, y, sample_weight))


class ELMClassifier(_ELM, ClassifierBase):
    """The plain ELM on one-hot classes, with calibrated probabilities.

    It has the settings of `ELMRegressor` except `time`, and `class_weight`: see `Classifier`.
    """

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The first rows, or `fit`, fix the encoding and the neurons.

        A class may first appear in any batch. If you list the `classes`, any other is an error.
        """
        if "balanced" in (self.class_weight,):
            raise ValueError("class_weight='balanced' needs all the rows at once: pass a dict")
        examples = Examples.checked(X, y, sample_weight)
        if classes is None:
            return self._add_batch(examples)
        lists = [classes] if (count := len(examples.targets)) == 1 else list(classes)
        if len(lists) != count or any(np.ndim(each) != 1 for each in lists):
            raise ValueError(f"classes must list the labels of each of the {count} target(s)")
        named = [replace(Labels.fit(as_targets(each, len(each))), given=True) for each in lists]
        before = self._model.labels if self.__sklearn_is_fitted__() else ()
        for given, known in zip(named, before, strict=False):
            if given.classes.tolist() != known.classes.tolist():
                raise ValueError(f"classes is {given.classes}, but it was {known.classes} before")
        return self._add_batch(examples, tuple(named))


ESTIMATORS: dict[str, tuple[type[RegressorBase], type[ClassifierBase]]] = {
    "dt-elm": (DTELMRegressor, DTELMClassifier),
    "elm": (ELMRegressor, ELMClassifier),
    "op-elm": (OPELMRegressor, OPELMClassifier),
    "loo-ielm": (LOOIELMRegressor, LOOIELMClassifier),
    "pool-elm": (PoolELMRegressor, PoolELMClassifier),
    "rule-elm": (RuleELMRegressor, RuleELMClassifier),
}
