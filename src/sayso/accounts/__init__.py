"""People, and the tokens, sessions and links that prove who is asking."""
