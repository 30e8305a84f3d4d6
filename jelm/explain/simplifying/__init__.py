"""A few rules that follow a whole ensemble. Start at `model.py`."""
