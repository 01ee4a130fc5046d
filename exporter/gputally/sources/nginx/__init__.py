"""Access logs: following them and parsing their lines."""
