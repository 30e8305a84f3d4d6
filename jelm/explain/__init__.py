"""A Rule ELM in words and in parts, all read from its `RuleSet`. Start at `listing.py`."""
