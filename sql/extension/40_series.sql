
-- Watching a metric over time.

-- Being volatile keeps the planner from merging the subquery that calls it. Merged, it would expect as many
-- buckets as there are distinct times, and sort every row where it could hash them.
CREATE FUNCTION zscore_bucket_number(t timestamptz, bucket interval, time_zone text, until timestamptz)
RETURNS bigint VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_bucket_number(timestamptz, interval, text, timestamptz) IS 'support for zscore_series';

CREATE FUNCTION zscore_bucket_number(t timestamp, bucket interval, time_zone text, until timestamptz)
RETURNS bigint VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_bucket_number(timestamp, interval, text, timestamptz) IS 'support for zscore_series';

CREATE FUNCTION zscore_bucket_number(t date, bucket interval, time_zone text, until timestamptz)
RETURNS bigint VOLATILE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_bucket_number(date, interval, text, timestamptz) IS 'support for zscore_series';

CREATE FUNCTION zscore_series(
    source regclass, time_column text, metric text DEFAULT 'count', value_column text DEFAULT NULL,
    bucket interval DEFAULT '1 day', group_by text[] DEFAULT '{}', direction text DEFAULT 'both',
    time_zone text DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT pg_catalog.now(),
    threshold double precision DEFAULT NULL, history bigint DEFAULT NULL, season text DEFAULT NULL,
    min_rows bigint DEFAULT NULL, min_spread double precision DEFAULT NULL, merge_gap bigint DEFAULT NULL,
    min_value double precision DEFAULT NULL, max_value double precision DEFAULT NULL,
    min_change double precision DEFAULT NULL, holidays date[] DEFAULT NULL)
RETURNS TABLE (group_key jsonb, ts timestamptz, value double precision, n bigint, expected double precision,
               low double precision, high double precision, score double precision, status text, reason text,
               incident bigint)
STABLE LANGUAGE c AS 'MODULE_PATHNAME';
