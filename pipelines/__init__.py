"""Runnable jobs. Importing this package loads nothing heavy, so that `--help` answers at once."""
