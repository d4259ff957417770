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

\echo 'Which columns of a table have outliers:'
SELECT column_name, n, center, round(low::numeric, 1) AS low, round(high::numeric, 1) AS high, outliers, worst_value
FROM zscore_profile('patients', method => 'modified_zscore');

\echo 'Order amounts are skewed, and none is wrong. Only the adjusted z-score allows for that:'
SELECT * FROM zscore_sweep('orders', 'amount', '{3}');

\echo 'The worst of the patients beyond 2 standard deviations in age, bmi or bp:'
SELECT row_key, worst_column, round(worst_score::numeric, 2) AS worst_score, count(*) OVER () AS flagged_rows
FROM zscore_outliers('patients', '{age,bmi,bp}', method => 'zscore', threshold => 2) LIMIT 5;

\echo 'How the count changes with the threshold:'
SELECT * FROM zscore_sweep('patients', 'bmi');

\pset tuples_only on
\pset format unaligned
SELECT zscore_plot('patients', 'bmi', 'progression', '{age,bmi,bp}', method => 'zscore', threshold => 2);
\echo
SELECT zscore_plot('patients', 'bmi', 'progression', '{age,bmi,bp}', method => 'zscore', threshold => 2,
                   hide_outliers => true);
\pset tuples_only off
\pset format aligned

\echo
\echo 'Days on which a country had an unusual number of orders:'
SELECT group_key, ts::date AS day, value, round(low) AS low, round(high) AS high, reason
FROM zscore_series('orders', 'placed_at', group_by => '{country}', until => '2026-03-30')
WHERE status = 'outlier';
