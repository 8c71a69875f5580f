"""I2C compasses. Indoors their heading is a hint, and no fault of theirs stops the robot."""

from placecell.drivers.compass.reader import CompassReader

__all__ = ["CompassReader"]
