"""A search's record: its database, its run folder, and the models that it keeps."""
