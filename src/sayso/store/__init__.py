"""Rows in SQLite or PostgreSQL. The store knows no rules: it reads, and writes under guards."""
