"""Execution of tasks and training loops by an `Executor`: in one child process (`local`), or on Ray (`ray`)."""
