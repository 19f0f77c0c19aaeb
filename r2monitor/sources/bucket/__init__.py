"""Files in S3 and in the other stores that pyarrow reaches."""
