"""The queries behind `Traces`."""
