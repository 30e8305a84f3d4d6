"""The model file: arrays and JSON in one ZIP archive. docs/model-file.md describes it."""

from jelm.saving.archive import ModelFileError, load, save

__all__ = ["ModelFileError", "load", "save"]
