"""The service over HTTP, for a `url` that names a sayso server."""
