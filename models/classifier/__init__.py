"""Classifiers of insulator strings: MGFNet, and the task that trains and scores it."""
