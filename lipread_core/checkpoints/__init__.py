"""Run configurations, and runs on disk: metadata, weights, migrations and importers."""
