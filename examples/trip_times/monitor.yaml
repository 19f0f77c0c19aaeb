# yaml-language-server: $schema=../../config/schema.json
sources:
  - type: http # the service's predictions
  - type: sql # its labels
    url: sqlite:///trips.db
    query: SELECT trip AS id, minutes AS label, updated_at AS time FROM arrivals
    cursor: time
    every: 1s
defaults:
  segments: [city]
  bias: {block_interval: 5s} # so that a few minutes show an alarm; leave it out in production
