"""`gputally top`: what running exporters show now, in the terminal."""
