"""Actions on many messages: chosen once, kept in the store, and carried out a step at a time."""
