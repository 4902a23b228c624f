"""A seeded simulator: the real agent on two machines and one bucket, driven through random histories of faults."""
