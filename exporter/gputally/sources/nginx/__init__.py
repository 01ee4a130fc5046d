"""Follows nginx's access logs, and parses their lines."""
