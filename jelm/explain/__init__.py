"""A Rule ELM in words, in parts and in short. Start at `rule_sum.py`."""
