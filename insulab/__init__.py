"""Distributed hyperparameter and genetic search for insulator-defect models."""
