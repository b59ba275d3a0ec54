"""The judge: a second model that reads each call with side effects."""
