"""One training for many networks, and the networks that inherit from it."""
