"""MLflow: a view of the record, its pages, and its model format."""
