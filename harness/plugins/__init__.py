"""Classes from anywhere, and the hash of the code behind them."""
