# Dynamic configuration for a self-hosted Temporal cluster. The embedded server runs with the same values.
# Umwelten is correct without them; each takes waiting out of a turn.

# By default the history service looks at its task queues 20 times a second, which adds up to 50 ms a step.
history.transferProcessorMaxPollRPS:
  - value: 10000

# Hand a workflow's first task, and the activities it schedules, straight back to the worker that asked.
system.enableActivityEagerExecution:
  - value: true
system.enableEagerWorkflowStart:
  - value: true
