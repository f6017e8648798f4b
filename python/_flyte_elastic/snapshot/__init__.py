"""Captures a training's state for the supervisor to hold, and restores it. The adapters use `snapshots.Snapshots`."""
