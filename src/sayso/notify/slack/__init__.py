"""Slack: messages with buttons, the forms behind them, and the two ways that clicks arrive."""
