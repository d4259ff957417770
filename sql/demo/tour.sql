\pset footer off

\echo 'Top scorers by z-score. The record season inflates the standard deviation and hides the others:'
SELECT season, goals, round(z::numeric, 2) AS z
FROM (SELECT *, zscore(goals) OVER () AS z FROM top_scorers) s
WHERE is_outlier(z, 2, 'high');

\echo 'Top scorers by modified z-score, which outliers cannot distort:'
SELECT season, goals, round(z::numeric, 2) AS z
FROM (SELECT *, modified_zscore(goals) OVER () AS z FROM top_scorers) s
WHERE is_outlier(z, 2, 'high');

\echo 'Each reading against the previous 48 from its own sensor:'
SELECT sensor, taken_at, celsius, round(z::numeric, 2) AS z
FROM (SELECT *, modified_zscore(celsius, min_rows => 24)
                    OVER (PARTITION BY sensor ORDER BY taken_at ROWS BETWEEN 48 PRECEDING AND 1 PRECEDING) AS z
      FROM readings) s
WHERE is_outlier(z, 5);
