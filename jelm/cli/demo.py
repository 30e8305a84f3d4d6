"""`jelm demo`: the paper's method on one of the paper's data sets, which scikit-learn ships."""

import time

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import jelm
from jelm.cli import describe
from jelm.cli.saved import keep_compiled_programs
from jelm.cli.terminal import progress, show, show_json

PUBLISHED_ACCURACY = 0.968  # Yu et al., Neurocomputing 129 (2014): the mean of ten splits
TRAINING_ROWS = 379  # as in the paper


def run(seed: int, as_json: bool) -> None:
    keep_compiled_programs()
    x, y = load_breast_cancer(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(
        x, y, train_size=TRAINING_ROWS, stratify=y, random_state=seed
    )
    with progress("Growing the ensemble") as advance:
        start = time.perf_counter()
        model = jelm.DTELMClassifier(random_state=seed).fit(x_train, y_train, progress=advance)
        seconds = time.perf_counter() - start
    accuracy = float(model.score(x_test, y_test))

    if as_json:
        scores = {"accuracy": accuracy, "published_accuracy": PUBLISHED_ACCURACY}
        show_json({**scores, **describe.model_report(model), "seconds": seconds})
        return
    show("Ensemble DT-ELM on the Wisconsin breast cancer data", "bold")
    show(f"(Wolberg, Street and Mangasarian): {len(y_train)} training rows, {x.shape[1]} inputs")
    show()
    show(f"  accuracy   {accuracy:.1%} on {len(y_test)} held-out rows (one split; try --seed)")
    show(f"  published  {PUBLISHED_ACCURACY:.1%} (the mean of ten splits)")
    show(f"  size       {describe.size_phrase(model)}")
    show(f"  stopped    {describe.stop_phrase(model)}")
    show(f"  time       {seconds:.1f} s, including any compiling")
    show()
    show("Next, your own table: jelm fit FILE --target COL --out model.jelm")
