"""Running a bundle's network: the runtimes, and the choice among them."""
