"""`python -m search.run` is `polynas run`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # `-m` puts the current folder first, where a user's workers.py would hide our package.
    if Path(sys.path[0]).resolve() != Path(__file__).resolve().parents[1]:
        sys.path.append(sys.path.pop(0))

    from polynas_cli import main

    main(only="run")
