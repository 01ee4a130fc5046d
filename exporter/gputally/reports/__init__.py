"""Builds a report's tables from days of usage, and writes them in each file format."""
