"""Traces a network, and reads its size, work and degree from the trace."""
