"""GA-GD: a genetic algorithm whose fitness is a short run of gradient descent."""
