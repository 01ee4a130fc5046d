"""The HTTP server, its routes, and TLS and passwords."""
