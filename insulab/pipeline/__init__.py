"""The pipeline: a study's stages, one after another, in the run's folder."""
