"""How a model is judged: labelled rows, their splits, the scores and the yardsticks."""
