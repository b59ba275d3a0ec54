"""What decisions teach: signals, the risk score, rates, advice and backtests."""
