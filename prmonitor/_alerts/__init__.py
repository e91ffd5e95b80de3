"""The rules, the evaluator that runs them on closed panes, and the alerts that they raise."""
