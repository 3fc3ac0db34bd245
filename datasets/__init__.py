"""Label formats, photos, geometry, checks, splits, clipping and synthetic data."""
