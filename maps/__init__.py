"""Place maps: clustering, building, and finding the robot in them."""
