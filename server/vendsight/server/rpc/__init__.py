"""The gRPC services. They translate and delegate."""
