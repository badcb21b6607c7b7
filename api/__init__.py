"""The REST API: its views, its server and its client."""
