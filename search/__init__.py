"""Sweeps with Ray Tune and Optuna, and GA-GD with DEAP."""
