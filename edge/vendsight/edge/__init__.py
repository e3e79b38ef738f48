"""The agent that runs in a cabinet."""
