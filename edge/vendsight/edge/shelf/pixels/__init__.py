"""What pictures say by themselves, with no model. No I/O."""
