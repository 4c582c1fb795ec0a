"""`polynas he token`."""

import sys
from typing import Annotated

from typer import Argument, Option

from polynas.errors import InputError
from polynas.he.interface import Interface
from polynas.he.service.tokens import Tokens
from polynas.output.terminal import Terminal
from polynas_cli.options import Compiled


def main(
    model: Compiled,
    client: Annotated[
        str | None, Argument(metavar="CLIENT", help="Any name. Without one, it lists them.")
    ] = None,
    revoke: Annotated[bool, Option("--revoke", help="Take that client's token away.")] = False,
) -> None:
    """Server: print a new token for one client. A running server takes it at once."""
    Interface.read(model)
    if not model.is_dir():
        raise InputError(f"{model} is no folder. Name the one that compile wrote.")
    tokens, aside = Tokens(model), Terminal(sys.stderr)
    if client is None and revoke:
        raise InputError("--revoke needs the name of a client.")
    if client is None:
        for name in tokens.names():
            Terminal().say(name)
    elif revoke:
        tokens.revoke(client)
        aside.say(f"The token of '{client}' no longer works.")
    else:
        if not tokens.are_needed:
            aside.say("From now on, each client needs a token of its own.")
        print(tokens.issue(client))
        aside.say(f"Give that to '{client}', for $POLYNAS_TOKEN. It cannot be shown again.")
