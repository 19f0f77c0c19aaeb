# A table with a row for each store and day, and a column for each forecast.
sources: [{type: file, path: "forecasts/*.csv"}]
fields:
  prediction: [demand, last_week, p90]
  label: sold
  time: day
defaults:
  windows: [7d, 30d, 90d]
  segments: [store]
models:
  demand: {baseline: last_week}
  p90: {quantile: 0.9}
