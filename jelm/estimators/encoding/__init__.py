"""From a table as it comes to the arrays that a network takes. Start at `encoder.py`."""
