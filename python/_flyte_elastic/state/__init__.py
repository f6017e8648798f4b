"""What the adapters share: the state that checkpoints lack, and how it is kept."""
