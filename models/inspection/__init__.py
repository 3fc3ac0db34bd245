"""Trained models at work: on photos, on video, and on a live camera."""
