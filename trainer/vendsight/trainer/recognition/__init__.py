"""Making the recogniser of a bundle: its network, its gallery, and how sure it may be."""
