"""Files on disk or S3, the lease, and the Parquet record. Imports neither torch nor Ray."""
