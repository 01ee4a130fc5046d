"""Tables, and one writer for each file format."""
