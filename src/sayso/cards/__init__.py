"""One description of an action for people, which the inbox, the terminal and chat all render."""
