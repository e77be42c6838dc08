"""`armeval mine`: past commits that changed both code and tests, as task folders."""

from pytest_armeval.tasks.mining.miner import Dropped, Mined, mine

__all__ = ["Dropped", "Mined", "mine"]
