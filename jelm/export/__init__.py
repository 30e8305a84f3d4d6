"""A fitted estimator as SQL or ONNX. Each format needs a library of the `export` extra."""
