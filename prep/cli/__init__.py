"""The `prep` command: options in, summary out."""

from prep.cli.app import main

__all__ = ["main"]
