"""Speed, as ratios to peers measured in the same run. Start one with `scripts/benchmark NAME`."""
