"""Models, their metrics, the one training loop, and bundles. Never imports Ray."""
