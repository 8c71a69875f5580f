"""Devices that speak the real ones' bytes."""
