"""What to train next, and when to stop. Nothing here imports Ray."""
