"""What computes a job's texts: this process, Ray's workers or a server."""
