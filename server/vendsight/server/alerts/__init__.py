"""What needs a person now, and telling a webhook when that changes."""
