"""The shim in the process that starts the ranks."""
