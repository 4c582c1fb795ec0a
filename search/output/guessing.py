"""The line that puts a score beside that of knowing nothing."""

from polynas.metrics import Guess
from polynas.output.terminal import Terminal
from polynas.output.text import percent


def say_what_guessing_scores(
    terminal: Terminal, guess: Guess, metric: str, best: float | None
) -> None:
    line = f"Always guessing the largest class gives {metric} {percent(guess.score)}."
    if best is None or guess.is_beaten_by(best):
        terminal.say(line)
    else:
        within = ", within the noise" if best > guess.score else ""
        terminal.warn(f"{line} At {percent(best)}, this is no better{within}.")
