"""`gputally check gpu --record`: tries the NVML reader on a real card, and saves what the driver said."""
