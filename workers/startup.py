"""Brings torch into a worker's process, when its first job needs it."""

import gc

from workers.job import Runner


def make_runner() -> Runner:
    gc.disable()  # it would look through torch's objects again and again as they are made
    try:
        from workers.runner import TrainingRunner
    finally:
        gc.freeze()  # and so would the collection after each trial
        gc.enable()
    return TrainingRunner()
