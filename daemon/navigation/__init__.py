"""Driving: what is around the robot, the way through it, and the guard on every velocity."""
