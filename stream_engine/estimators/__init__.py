"""The models as river estimators."""
