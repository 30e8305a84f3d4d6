"""The model file: arrays and JSON in one ZIP archive. docs/model-file.md describes it."""
