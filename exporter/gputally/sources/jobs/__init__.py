"""Sharded runs on Hugging Face Jobs, from their bucket and the Jobs API."""
