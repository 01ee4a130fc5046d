"""Read the outside world into frozen readings."""
