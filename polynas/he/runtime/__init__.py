"""Runs compiled programs, on vector kernels or on SEAL's own evaluator."""
