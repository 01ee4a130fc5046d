"""`demo`: a simulated fleet. Only the readings are made up; all that follows them is the real thing."""
