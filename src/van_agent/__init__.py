"""Carries payment files between an S3 bucket and a bank's STCP client."""

__version__ = "3.0.0"
