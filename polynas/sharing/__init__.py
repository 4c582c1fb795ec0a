"""Weights that fit networks of many sizes."""
