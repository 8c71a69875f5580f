"""Signatures propose; scan matching confirms."""
