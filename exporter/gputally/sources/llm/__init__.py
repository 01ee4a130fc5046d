"""Discovers and reads LLM servers. `engine.py` has an engine's interface, and `engines.py` their table."""
