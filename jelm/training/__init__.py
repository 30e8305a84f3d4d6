"""From a table and its targets to a fitted model. Start at `table.py`."""
