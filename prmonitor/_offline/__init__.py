"""`report` and `backtest`: drives the pipeline over whole files or tables."""
