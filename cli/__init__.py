"""The `numaledger` command."""
