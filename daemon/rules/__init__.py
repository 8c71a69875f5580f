"""Nested clustering (Albus, Lacaze and Meystel), and the steering that the robot learns with it."""

from placecell.daemon.rules.nested import NestedClustering, NoSolution

__all__ = ["NestedClustering", "NoSolution"]
