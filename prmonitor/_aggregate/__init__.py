"""From rows to sums: series, accumulators, panes and windows. It does no I/O."""
