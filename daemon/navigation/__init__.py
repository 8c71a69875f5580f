"""From a station to a guarded velocity."""
