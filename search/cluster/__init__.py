"""Running trials on Ray: the connection, the workers that it offers, and Tune."""
