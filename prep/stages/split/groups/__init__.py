"""What must stay together: declared `ids`, such as a path `pattern` finds, and the `links` that follow."""
