"""From a blank Pi to a running service."""
