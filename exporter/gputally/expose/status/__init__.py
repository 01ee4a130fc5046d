"""What each box is doing now, for the status page, `/status.json` and `gputally top`."""
