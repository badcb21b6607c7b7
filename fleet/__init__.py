"""Many nodes' logs in PostgreSQL."""
