"""Understanding and mending dead letters: what they have in common, notes, editing and replay."""
