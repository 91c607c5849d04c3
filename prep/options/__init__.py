"""Each command's options, declared once for the command line and for Python.

Only the standard library is imported here, so that `prep --help` answers at once.
"""
