"""The GPU readers. `readings.py` has their interface, and `readers.py` their table."""
