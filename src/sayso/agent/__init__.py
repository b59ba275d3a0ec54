"""The agent's side: declare tools, propose calls, wait, and run what was approved."""
