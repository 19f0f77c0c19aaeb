-- Reduces pairs to the moments that r2monitor takes at POST /v1/moments.
-- Edit the first three steps. docs/spark.md explains them, and how to send the result.
WITH
-- 1. Your pairs. Select one finished period, such as the last hour, so that each pair is sent once.
source_pairs AS (
    SELECT epoch_seconds, model, label, prediction, weight, city  -- without weights: 1 AS weight
    FROM scored_pairs
),
-- 2. The first SELECT feeds the model. Add or remove one for each field under `segments`.
series_pairs AS (
    SELECT epoch_seconds, model, label, prediction, weight, '' AS dimension, '' AS segment
    FROM source_pairs
    UNION ALL
    SELECT epoch_seconds, model, label, prediction, weight, 'city', COALESCE(city, '')
    FROM source_pairs
),
-- 3. The bucket's width in seconds must divide block_interval, and a sixtieth of every window.
bucketed AS (
    SELECT
        model, dimension, segment, epoch_seconds,
        FLOOR(epoch_seconds / 5) AS bucket,
        CAST(label AS DOUBLE) AS y,
        CAST(prediction AS DOUBLE) AS f,
        CAST(label AS DOUBLE) - CAST(prediction AS DOUBLE) AS e,
        CAST(COALESCE(weight, 1) AS DOUBLE) AS w
    FROM series_pairs
    WHERE label IS NOT NULL AND prediction IS NOT NULL AND COALESCE(weight, 1) > 0
),
-- Measuring from one of the bucket's own values makes a constant's variance exactly 0.
shifted AS (
    SELECT
        model, dimension, segment, epoch_seconds, bucket, y, f, e, w,
        SUM(w) OVER (PARTITION BY model, dimension, segment, bucket) AS total,
        y - MIN(y) OVER (PARTITION BY model, dimension, segment, bucket) AS sy,
        f - MIN(f) OVER (PARTITION BY model, dimension, segment, bucket) AS sf,
        e - MIN(e) OVER (PARTITION BY model, dimension, segment, bucket) AS se
    FROM bucketed
),
-- Centring comes before squaring, because AVG(y * y) - AVG(y) * AVG(y) loses the digits that matter.
centred AS (
    SELECT
        model, dimension, segment, epoch_seconds, bucket, y, f, e, w, sy, sf, se,
        sy - SUM(w * sy) OVER (PARTITION BY model, dimension, segment, bucket) / total AS dy,
        sf - SUM(w * sf) OVER (PARTITION BY model, dimension, segment, bucket) / total AS df,
        se - SUM(w * se) OVER (PARTITION BY model, dimension, segment, bucket) / total AS de
    FROM shifted
)
SELECT
    MAX(epoch_seconds) AS time,
    model,
    dimension,
    segment,
    COUNT(*) AS pairs,
    SUM(w) AS weight,
    SUM(w * w) AS weight_squares,
    MIN(y) + SUM(w * sy) / SUM(w) AS label_mean,
    MIN(f) + SUM(w * sf) / SUM(w) AS prediction_mean,
    MIN(e) + SUM(w * se) / SUM(w) AS residual_mean,
    SUM(w * dy * dy) / SUM(w) AS label_variance,
    SUM(w * df * df) / SUM(w) AS prediction_variance,
    SUM(w * de * de) / SUM(w) AS residual_variance,
    SUM(w * dy * df) / SUM(w) AS label_prediction_covariance,
    SUM(w * ABS(e)) / SUM(w) AS mae,
    SUM(w * ABS(y)) / SUM(w) AS label_abs_mean,
    SUM(CASE WHEN e <= 0 THEN w ELSE 0 END) / SUM(w) AS coverage
FROM centred
GROUP BY model, dimension, segment, bucket
ORDER BY 1, 2, 3, 4
