"""The versions of the policy files that have been in force."""
