"""An action in the words and shapes that people read, for any screen or channel."""
