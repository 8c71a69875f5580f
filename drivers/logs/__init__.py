"""Recordings, CARMEN logs and ROS bags: they yield what live devices yield."""
