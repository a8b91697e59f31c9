"""From a signal to a batch of redacted stories."""
