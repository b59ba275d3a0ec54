"""The web server: the JSON API, the inbox and signing in."""
