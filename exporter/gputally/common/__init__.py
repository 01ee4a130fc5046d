"""What both halves use. It imports nothing else of gputally but the declarations in `series`."""
