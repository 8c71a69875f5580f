"""The rig's commands."""
