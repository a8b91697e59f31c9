"""Sending stored documents elsewhere: spans to a backend, and events to a remote collector."""
