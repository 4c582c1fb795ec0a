"""Trains one config. Internal: use the `polynas train` command or `search.run_search`."""
