"""Reads sharded runs on Hugging Face Jobs, from their bucket and the Jobs API."""
