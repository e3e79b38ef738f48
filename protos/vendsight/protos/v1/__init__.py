"""Version 1 of the wire protocol. `make stubs` writes the modules here from the .proto files."""
