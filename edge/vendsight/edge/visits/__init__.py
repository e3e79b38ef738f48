"""From door open to door closed: what was taken."""
