"""The commands other than `run`. None of them needs Ray, Optuna or MLflow."""
