"""The central server: devices, samples, versions, releases and rounds."""
