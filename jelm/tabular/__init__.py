"""What a model of a table is, and how it answers. Start at `fitted.py`."""
