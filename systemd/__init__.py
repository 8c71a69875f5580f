"""The unit, udev rules and example settings."""
