"""The `placecell` command."""
