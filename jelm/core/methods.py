"""The named methods, each assembled from the core's parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jax.typing import ArrayLike

from jelm.core.criteria import StatefulCriterion, StepwiseBic, bic, press
from jelm.core.delta import DEFAULT_ROWS, delta
from jelm.core.draws import MOST_SAMPLED
from jelm.core.fixed import FixedLayer
from jelm.core.grow import Growth, Readout
from jelm.core.loss import Loss, checked_loss
from jelm.core.loss import logistic as logistic_loss
from jelm.core.neurons import GuidedFamily, NeuronFamily, checked_family, sigmoids
from jelm.core.pool.elms import Linear
from jelm.core.pool.method import Pool
from jelm.core.pool.net import Trained
from jelm.core.pool.trees import Boosted
from jelm.core.prune import Pruning
from jelm.core.readouts.least_squares import LeastSquares
from jelm.core.readouts.newton import Newton
from jelm.core.readouts.ridged import Ridged
from jelm.core.rules import CLUSTER, FEW, family_of
from jelm.core.settings import number, remembers_call, size, switch
from jelm.core.types import Method

MAX_NEURONS = 8192


@remembers_call
def dt_elm(
    *,
    scale: ArrayLike = 1.0,
    spread: ArrayLike = 2.0,
    patience: ArrayLike = 4000,
    max_neurons: int = 256,
    cluster_size: int = 20,
    delta_rows: int = DEFAULT_ROWS,
) -> Method:
    """DT-ELM: sigmoid neurons are added while both the BIC and the Delta Test fall.

        BIC = N ln MSE + M ln N        DT = ½ · mean (yᵢ − y_NN(i))²

    NN(i) is row i's nearest other row in the hidden layer's space. From Yu, van Heeswijk, Miche,
    Nian, He, Séverin and Lendasse, Neurocomputing 129 (2014); docs/methods.md marks the details
    that are reconstructed.

    Args:
        scale, spread: the size of the random weights, as in `sigmoids`.
        patience: growth stops after this many unsuccessful neurons in a row.
        max_neurons: the capacity. Static.
        cluster_size: neurons are drawn this many at a time, and the best is tried. Static.
        delta_rows: with more rows than this, the Delta Test uses a subsample. Static.

    Example:
        model, info = jelm.fit_ensemble(key, jelm.Data(x, y), jelm.dt_elm())
    """
    family = sigmoids(number("scale", scale, strict=True), spread)
    sizes: Any = {"max_neurons": max_neurons, "cluster_size": cluster_size}
    return growing_elm(family, [bic(), delta(rows=delta_rows)], patience=patience, **sizes)


@remembers_call
def loo_ielm(
    *,
    scale: ArrayLike = 1.0,
    spread: ArrayLike = 4.0,
    patience: ArrayLike = 20,
    max_neurons: int = 512,
    cluster_size: int = 20,
) -> Method:
    """LOO-IELM: sigmoid neurons are added while the leave-one-out error falls.

        PRESS = mean (rᵢ / (1 − hᵢᵢ))²

    Reconstructed from its title and abstract in Qi Yu's dissertation (Aalto University, 2013).
    The arguments are `dt_elm`'s. Patience is short, since many tries against one estimate of the
    error overfit it.

    Example:
        model, info = jelm.fit(key, jelm.Data(x, y), jelm.loo_ielm())
    """
    family = sigmoids(number("scale", scale, strict=True), spread)
    sizes: Any = {"max_neurons": max_neurons, "cluster_size": cluster_size}
    growth = growing_elm(family, [press()], patience=patience, **sizes)
    return replace(growth, clusters_a_step=1)  # most clusters succeed, so none is scored ahead


@remembers_call
def rule_elm(
    *,
    depth: int = 4,
    penalty: ArrayLike = 1.0,
    ridge: ArrayLike | None = None,
    loss: Loss | None = None,
    logistic: bool = False,
    monotonic_cst: ArrayLike | None = None,
    patience: ArrayLike = 96,
    max_neurons: int = 256,
    max_rows: int = 16_384,
) -> Method:
    """Rule ELM: soft rules, such as "x₃ above 1.2 and x₇ below 0", are added while the BIC falls.

        f(x) = b + Σⱼ βⱼ Πₖ σ((x[iⱼₖ] − cⱼₖ) / sⱼₖ)        BIC = N ln MSE + penalty · M ln N

    It is DT-ELM's loop with the neurons of `rules`, and is jelm's own method: see docs/rule-elm.md.

    Args:
        depth: the most factors in a rule. Static.
        penalty: the price of a rule, as a multiple of BIC's. That suits one network, while an
            ensemble is more accurate with 0.75.
        ridge, loss, logistic: the readout, as in `growing_elm`. The default ridge is 0.25 for the
            squared error without constraints, and else 0.5.
        monotonic_cst: for each input, 1 if the prediction may only rise with it, −1 if it may only
            fall, and 0 if it is free.
        patience: growth stops after this many unsuccessful rules in a row, tried 24 at a time.
        max_neurons: the capacity. Static.
        max_rows: with more rows than this, each network grows on its own sample of them. Static.

    Example:
        model, info = jelm.fit_ensemble(key, jelm.Data(x, y), jelm.rule_elm(penalty=0.75), 12)
    """
    squared = loss is None and not switch("logistic", logistic)
    rule = [StepwiseBic(number("penalty", penalty), 0.75 if squared else None)]
    usual = 0.25 if squared and monotonic_cst is None else 0.5
    readout: Any = {"ridge": usual if ridge is None else ridge, "loss": loss, "logistic": logistic}
    sizes: Any = {"patience": patience, "max_neurons": max_neurons, "cluster_size": CLUSTER}
    growth = growing_elm(family_of(depth, monotonic_cst), rule, **sizes, **readout)
    rows = size("max_rows", max_rows, least=2, most=MOST_SAMPLED)
    if monotonic_cst is not None:  # half of the candidates then have the wrong sign
        growth = replace(growth, patience=2 * growth.patience)
    return replace(growth, kept_a_step=FEW, max_rows=rows)


@remembers_call
def growing_elm(
    neurons: NeuronFamily,
    rule: Sequence[StatefulCriterion],
    *,
    patience: ArrayLike = 4000,
    max_neurons: int = 256,
    cluster_size: int = 20,
    ridge: ArrayLike | None = None,
    loss: Loss | None = None,
    logistic: bool = False,
) -> Growth:
    """The growth loop with your own parts: a neuron stays if it lowers every criterion in `rule`.

    Args:
        neurons: a family such as `relus()`, or your own `NeuronFamily`.
        rule: criteria such as `bic()`, `press()`, `delta()`, or your own `Criterion`.
        patience, max_neurons, cluster_size: as in `dt_elm`.
        ridge: each neuron's weight gets a ridge of this times the noise that is left when the
            neuron is added. The default is none for least squares, 1 for classes, and else 0.01.
        loss: one of `jelm.losses` or your own `Loss`, in place of the squared error. Under a link,
            an ensemble averages its members' logarithms or log-odds.
        logistic: fit log-odds to a y of zeros and ones, each column against the rest, and
            predict probabilities. It is short for `loss=jelm.losses.logistic()`. Static.

    Example:
        bic_alone = jelm.growing_elm(jelm.sigmoids(), [jelm.bic()])
    """
    if not isinstance(rule, Sequence) or not all(isinstance(c, StatefulCriterion) for c in rule):
        raise TypeError(f"rule must be a list of criteria such as [jelm.bic()], not {rule!r}")
    names = [each.name for each in rule]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"rule needs one or more criteria with distinct names, not {names}")
    readout: Readout = LeastSquares() if ridge is None else Ridged(number("ridge", ridge))
    if switch("logistic", logistic):
        if loss is not None:
            raise ValueError("logistic=True is a loss itself: give it or loss=, not both")
        loss = logistic_loss()
    if loss is not None:
        usual = 1.0 if checked_loss(loss).of_classes else 0.01
        readout = Newton(loss, number("ridge", usual if ridge is None else ridge))
    return Growth(
        checked_family(neurons),
        tuple(rule),
        number("patience", patience, strict=True),
        size("max_neurons", max_neurons, most=MAX_NEURONS),
        size("cluster_size", cluster_size, most=1024),
        # Clusters scored ahead would all be drawn for a network that is about to change.
        clusters_a_step=1 if isinstance(neurons, GuidedFamily) else 8,
        readout=readout,
    )


@remembers_call
def elm(
    *,
    num_neurons: int = 100,
    scale: ArrayLike = 1.0,
    ridge: ArrayLike | None = None,
    neurons: NeuronFamily | None = None,
    direct_links: bool = False,
) -> FixedLayer:
    """The plain ELM: random neurons, never trained, under a linear readout.

        β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖² + ridge · ‖β‖²

    From Huang, Zhu and Siew, Neurocomputing 70 (2006). `jax.grad` works through its fit, in the
    settings and in the data.

    Args:
        num_neurons: static.
        scale: the sigmoids' weights and biases are uniform on (−scale, scale).
        ridge: 0 is plain least squares, as far as the float type can resolve it. The default
            chooses the penalty by generalised cross-validation, and `info.ridge` reports it.
        neurons: another family in place of the sigmoids, such as `waves()`.
        direct_links: also connect the inputs straight to the output, with no ridge. This is the
            RVFL network of Pao, Park and Sobajic, and it extrapolates a trend. Static.

    Example:
        model, info = jelm.fit(key, jelm.Data(x, y), jelm.elm(num_neurons=300))
    """
    one_scale = number("scale", scale, strict=True)
    return FixedLayer(
        sigmoids(one_scale, spread=1.0) if neurons is None else _family(neurons, scale, 1.0),
        None if ridge is None else number("ridge", ridge),
        size("num_neurons", num_neurons, most=MAX_NEURONS),
        switch("direct_links", direct_links),
    )


@remembers_call
def op_elm(
    *,
    num_neurons: int = 100,
    scale: ArrayLike = 5.0,
    trop: bool = False,
    max_neurons: int = 512,
    neurons: NeuronFamily | None = None,
) -> Method:
    """OP-ELM: linear, tanh and Gaussian neurons are ranked by MRSR and pruned by PRESS.

    From Miche et al., IEEE Transactions on Neural Networks 21 (2010) and Neurocomputing 74 (2011).

    Args:
        num_neurons: drawn beside one linear neuron for each input. Static.
        scale: the tanh neurons' weights are uniform on (−scale, scale).
        trop: TROP-ELM, which gives the kept neurons a ridge chosen by PRESS. Static.
        max_neurons: the most to rank and keep, which matters only on wide tables. Static.
        neurons: another family in place of the tanh and Gaussian neurons, such as `relus()`.

    Example:
        model, info = jelm.fit(key, jelm.Data(x, y), jelm.op_elm(trop=True))
    """
    return Pruning(
        None if neurons is None else _family(neurons, scale, 5.0),
        number("scale", scale, strict=True),
        size("num_neurons", num_neurons, least=0, most=MAX_NEURONS),
        size("max_neurons", max_neurons, most=MAX_NEURONS),
        switch("trop", trop),
    )


@remembers_call
def pool_elm(*, max_centres: int = 1024, max_grids: int = 1024, effort: ArrayLike = 1.0) -> Pool:
    """Pool ELM: the most accurate method here, with nothing to tune.

        f(x) = s₀ mean + s₁ linear(x) + s₂ trees(z) + s₃ net(z) + s₄ noisy net(z)

    z is x with its tails tamed. The layers are a ridge regression, boosted oblivious trees, and a
    small network trained by Adam, without and with dropout. Each is fitted once for each fold of
    the rows. The shares s are non-negative, sum to 1, and minimise the out-of-fold error.

    docs/pool-elm.md describes each layer. Sizes follow the shape of x, rows of weight 0 included.

    Args:
        max_centres: bounds the radial neurons. The pool has none, so every value gives one model.
        max_grids: the most trees in a fold. Static.
        effort: multiplies the number of Adam steps that train the networks.

    Example:
        model, info = jelm.fit(key, jelm.Data(x, y), jelm.pool_elm())
    """
    size("max_centres", max_centres, most=8192)
    trees = Boosted(max_trees=size("max_grids", max_grids, most=65_536))
    steps = number("effort", effort, strict=True)
    return Pool((Linear(), trees, Trained(steps), Trained(steps, length=0.4, dropout=0.25)))


def _family(neurons: NeuronFamily, scale: ArrayLike, default_scale: float) -> NeuronFamily:
    if not (isinstance(scale, int | float) and scale == default_scale):
        raise ValueError("with neurons=, give the scale to the family, as in jelm.waves(scale=2)")
    return checked_family(neurons)
