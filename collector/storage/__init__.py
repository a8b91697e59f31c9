"""The traces file: its schema, and everything that writes to it."""
