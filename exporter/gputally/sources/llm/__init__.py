"""LLM servers: finding them, and one file for each engine."""
