"""What each team owes: lines of quantity times price, and a writer for each format."""
