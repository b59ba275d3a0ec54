"""The use cases. `requests` says what can be asked; `cases` answers, module for module."""
