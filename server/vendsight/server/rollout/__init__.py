"""Taking a version to the fleet in stages, and back if it does harm."""
