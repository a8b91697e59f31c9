"""A run under random faults, checked against a ledger that Buslens has no part in."""
