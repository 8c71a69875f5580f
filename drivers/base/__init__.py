"""The wheels: ARCOS or ARIA, behind a lease."""
