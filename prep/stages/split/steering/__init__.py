"""What the user says of the splits beyond their ratios: `put`, `frozen` and `balanced`. Start at `apply`."""
