"""Many nodes' logs in PostgreSQL: collecting them, and asking across them."""
