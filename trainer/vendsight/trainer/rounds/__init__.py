"""Rounds: fine-tuning on the fleet's samples, and the gate that judges the result."""
