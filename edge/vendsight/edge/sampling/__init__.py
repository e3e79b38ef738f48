"""Choosing crops that can teach, and keeping them until the server has them."""
