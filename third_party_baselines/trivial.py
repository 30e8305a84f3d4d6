"""The floor: a model that ignores its inputs."""

from sklearn.dummy import DummyClassifier, DummyRegressor

from third_party_baselines.interface import Learner

CONSTANT = Learner(
    label="Constant",
    setup="Predicts the training mean, or the commonest class.",
    regressor=lambda _: DummyRegressor(),
    classifier=lambda _: DummyClassifier(),
)
