"""The S3 bucket. Only this package imports boto3."""
