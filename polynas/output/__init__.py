"""Text, tables and progress, for people."""
