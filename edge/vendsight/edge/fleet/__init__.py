"""Being one of a fleet: enrolment, the link to the server, and releases."""
