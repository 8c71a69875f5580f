"""From a taught drive to a track."""
