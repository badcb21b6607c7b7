"""numaledger beside its peers, in turns, on the same work and with the same durability."""
