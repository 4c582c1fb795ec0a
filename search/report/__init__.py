"""What a search has found, as a web page, a picture and a LaTeX table."""
