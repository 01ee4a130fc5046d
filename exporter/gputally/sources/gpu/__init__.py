"""GPU readers, one file for each way of reading."""
