"""From what each source says to one account of each GPU: the best evidence wins, and the next fills in."""
