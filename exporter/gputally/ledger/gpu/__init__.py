"""GPU readings in, counters of GPU time and energy out."""
