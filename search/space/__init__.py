"""Search spaces: their dimensions, their goals, and the candidates in them."""
