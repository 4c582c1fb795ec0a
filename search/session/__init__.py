"""The one loop that a search and a finalize both run, and what it is wired to."""
