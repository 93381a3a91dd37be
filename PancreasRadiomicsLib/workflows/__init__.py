"""Whole jobs, from files to files. Every interface calls these."""
