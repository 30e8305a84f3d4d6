"""Other people's methods, tuned fairly, behind one small interface.

    model = BASELINES["gp"].build(classify=False, seed=0)
    model.fit(x, y).predict(x_new)

`x` is a DataFrame in raw units, and may hold text and missing values.
"""

from third_party_baselines import ebm, gp, hpelm_op_elm, mlp, random_features, svm, trees, trivial
from third_party_baselines.interface import Estimator, Learner

__all__ = ["BASELINES", "Estimator", "Learner"]

BASELINES = {
    "gp": gp.GP,
    "mlp": mlp.MLP,
    "svm": svm.SVM,
    "hpelm": hpelm_op_elm.HPELM,
    "catboost": trees.CATBOOST,
    "ebm": ebm.EBM,
    "lightgbm": trees.LIGHTGBM,
    "hist-boosting": trees.HIST_BOOSTING,
    "extra-trees": trees.EXTRA_TREES,
    "rbf-ridge": random_features.RBF_RIDGE,
    "constant": trivial.CONSTANT,
}
