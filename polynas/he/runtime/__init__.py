"""Runs compiled programs on SEAL."""
