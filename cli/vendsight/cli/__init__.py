"""The `vendsight` command."""
