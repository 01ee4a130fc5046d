"""`gputally history`: charts of a serving pool over time."""
