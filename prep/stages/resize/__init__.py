"""`prep resize`. Workers import `part` alone, so this file imports nothing."""
