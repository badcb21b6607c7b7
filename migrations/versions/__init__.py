"""One module for each revision. None may rewrite an event."""
