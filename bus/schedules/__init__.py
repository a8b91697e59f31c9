"""Messages that recur."""
