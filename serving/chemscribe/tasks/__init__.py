"""Each task turns text into engine requests, and their tokens into results."""
