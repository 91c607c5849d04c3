"""The stages. Each reads its options and the workspace, commits its result and returns a summary."""
