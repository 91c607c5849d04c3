"""What must stay together: declared `ids`, the `links` that follow, and undeclared `suspects`."""
