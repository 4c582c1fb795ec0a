"""Slow libraries are imported once the first trials are under way, and by several threads."""

import threading

# Two threads inside one package's circular imports can each get a half-made module.
ONE_AT_A_TIME = threading.Lock()
