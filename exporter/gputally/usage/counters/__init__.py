"""From the stored samples of our own counters to their growth over any span."""
