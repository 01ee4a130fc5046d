"""Reads the outside world into immutable readings. Nothing here counts or keeps totals."""
