"""Running suites and rankings: calls, budgets, scratch copies and the job that Temporal drives."""
