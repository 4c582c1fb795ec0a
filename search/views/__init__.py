"""A search's record in the terminal, and as trials.csv."""
