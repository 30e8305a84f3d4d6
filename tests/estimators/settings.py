"""The settings with which all tests of the estimators fit, so that they share their programs."""

SMALL = {
    "dt-elm": {"num_members": 2, "patience": 200, "max_neurons": 48},
    "elm": {"num_neurons": 40},
    "op-elm": {"num_neurons": 20},
    "loo-ielm": {"max_neurons": 48},
    "rule-elm": {"num_members": 2, "patience": 64, "max_neurons": 48, "penalty": 1.0},
    "pool-elm": {"max_centres": 64, "max_grids": 64},
}
