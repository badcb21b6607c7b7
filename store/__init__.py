"""The model of a node, its rules, and the log that holds its decisions."""
