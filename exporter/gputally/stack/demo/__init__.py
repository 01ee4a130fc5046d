"""`demo`: a simulated fleet. Only the readings are made up, and the real code handles them."""
