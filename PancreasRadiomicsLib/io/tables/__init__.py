"""Readers and writers of CSV files and workbooks."""
