"""What needs a person: one set of rules for the overview, alerts and the doctor."""
