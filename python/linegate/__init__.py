"""Linegate's Python interfaces. The guard is in `linegate.guard`."""
