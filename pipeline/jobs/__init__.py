"""Job files, and the demo, which is one."""
