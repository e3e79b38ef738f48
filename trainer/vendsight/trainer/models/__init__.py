"""Network architectures, and their way into and out of a bundle."""
