"""The commands under `polynas he`."""
