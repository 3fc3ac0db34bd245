"""Starting or joining Ray, the worker pool, Ray Train, and jobs."""
