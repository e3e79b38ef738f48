"""What the server remembers, and the rules for changing it. All of it blocks, so none runs on the event loop."""
