"""The audit log's seals, its verification, and purges."""
