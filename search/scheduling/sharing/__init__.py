"""What a search with shared weights trains next. docs/sharing.md has the method."""
