"""From errors on rows that a model has not seen to intervals and probabilities."""
