"""The model folder, its file format, and the migration of earlier formats."""
