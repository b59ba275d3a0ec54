"""Answers requests on a database. `dispatch` leads from each request to its handler."""
