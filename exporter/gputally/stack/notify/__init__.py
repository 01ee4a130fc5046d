"""Messages to people, through Apprise: alerts from `up`, and summaries from `export`."""
