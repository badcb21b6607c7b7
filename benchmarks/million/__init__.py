"""A log of a million events, beside one that has only just filled its node."""
