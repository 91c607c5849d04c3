"""The commands, as users call them. They stand above the four stages, and alone may use several."""
