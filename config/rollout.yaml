# A challenger runs in the shadow of a champion. Both predict each order, and one label serves both.
sources: [{type: http}]
defaults:
  windows: [1h, 24h, 7d]
  inputs: [distance, courier]
models:
  champion: {expect_predictions_every: 10m}
  challenger: {baseline: champion, page: false}
