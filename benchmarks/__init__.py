"""Speed, memory and detection quality, each against a peer in the same run."""
