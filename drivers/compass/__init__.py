"""I2C compasses."""
