"""Taking the history away, and checking it without the node."""
