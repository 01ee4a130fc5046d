"""Finds out who a process belongs to, and who has reserved a GPU."""
