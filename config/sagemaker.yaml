# yaml-language-server: $schema=schema.json
# Data capture and ground truth. To read them where they are, use path: s3://BUCKET/capture/**/*.jsonl.
# In a copy, keep the folders ENDPOINT/VARIANT/yyyy/mm/dd/hh: the endpoint names the model.
sources:
  - type: file
    path: sagemaker/**/*.jsonl
    format: sagemaker
  - type: http # for plain labels: {"id": "r1", "label": 14.25}
defaults:
  segments: [$file.variant]
