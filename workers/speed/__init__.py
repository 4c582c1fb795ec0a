"""Faster ways to run a network in training. All are applied from outside, and change no weight."""
