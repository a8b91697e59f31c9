"""Upkeep that runs in one process at a time."""
