"""Real programs and stand-ins that tests and benchmarks start."""
