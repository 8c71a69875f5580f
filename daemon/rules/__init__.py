"""Nested clustering."""
