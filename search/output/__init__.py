"""Writing for people: text, the terminal, spreadsheets and pictures."""
