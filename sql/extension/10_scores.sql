
-- Scores.

CREATE FUNCTION zscore_window_support(internal)
RETURNS internal IMMUTABLE STRICT PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_window_support(internal) IS 'planner support for the window functions and aggregates';

DO $$
DECLARE
    x_type text;
BEGIN
    FOREACH x_type IN ARRAY '{smallint,integer,bigint,real,double precision,numeric,interval}'::text[] LOOP
        EXECUTE pg_catalog.format($each_type$

-- min_rows is a bigint so that zscore(70, NULL, 8) resolves to the form with known parameters.
CREATE FUNCTION zscore(x %1$s, population boolean DEFAULT false, min_rows bigint DEFAULT 2,
                       min_spread double precision DEFAULT 0)
RETURNS double precision WINDOW IMMUTABLE PARALLEL SAFE SUPPORT zscore_window_support
LANGUAGE c AS 'MODULE_PATHNAME', 'zscore_window';
COMMENT ON FUNCTION zscore(%1$s, boolean, bigint, double precision)
IS 'standard deviations from the mean of the window frame';

CREATE FUNCTION modified_zscore(x %1$s, min_rows bigint DEFAULT 2, min_spread double precision DEFAULT 0)
RETURNS double precision WINDOW IMMUTABLE PARALLEL SAFE SUPPORT zscore_window_support
LANGUAGE c AS 'MODULE_PATHNAME', 'modified_zscore_window';
COMMENT ON FUNCTION modified_zscore(%1$s, bigint, double precision)
IS 'scaled median absolute deviations from the median of the window frame';

CREATE FUNCTION adjusted_zscore(x %1$s, min_rows bigint DEFAULT 2, min_spread double precision DEFAULT 0)
RETURNS double precision WINDOW IMMUTABLE PARALLEL SAFE SUPPORT zscore_window_support
LANGUAGE c AS 'MODULE_PATHNAME', 'adjusted_zscore_window';
COMMENT ON FUNCTION adjusted_zscore(%1$s, bigint, double precision)
IS 'a z-score that allows for the skew, tails and size of the partition, and passes 3 for a value that is probably wrong';

CREATE FUNCTION zscore(x %1$s, mean double precision, stddev double precision)
RETURNS double precision IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'zscore_known';
COMMENT ON FUNCTION zscore(%1$s, double precision, double precision)
IS 'standard deviations from a known mean';

        $each_type$, x_type);
    END LOOP;
END
$$;

-- One overload per element type would leave an array of a domain ambiguous, and anyarray would let a
-- view over text[] be created. The last argument makes the parser find a number type for the elements.
CREATE FUNCTION zscore(x anycompatiblearray, population boolean DEFAULT false,
                       unused anycompatible DEFAULT NULL::smallint)
RETURNS double precision[] IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'zscore_array';
COMMENT ON FUNCTION zscore(anycompatiblearray, boolean, anycompatible)
IS 'the z-score of each number within its array';

CREATE FUNCTION modified_zscore(x anycompatiblearray, unused anycompatible DEFAULT NULL::smallint)
RETURNS double precision[] IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'modified_zscore_array';
COMMENT ON FUNCTION modified_zscore(anycompatiblearray, anycompatible)
IS 'the modified z-score of each number within its array';

CREATE FUNCTION zscore(x interval[], population boolean DEFAULT false)
RETURNS double precision[] IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'zscore_array';
COMMENT ON FUNCTION zscore(interval[], boolean) IS 'the z-score of each interval within its array';

CREATE FUNCTION modified_zscore(x interval[])
RETURNS double precision[] IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'modified_zscore_array';
COMMENT ON FUNCTION modified_zscore(interval[]) IS 'the modified z-score of each interval within its array';

CREATE FUNCTION zscore_is_outlier_support(internal)
RETURNS internal IMMUTABLE STRICT PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_is_outlier_support(internal) IS 'planner support for is_outlier';

CREATE FUNCTION is_outlier(score double precision, threshold double precision DEFAULT 3, direction text DEFAULT 'both')
RETURNS boolean IMMUTABLE PARALLEL SAFE SUPPORT zscore_is_outlier_support
LANGUAGE c AS 'MODULE_PATHNAME', 'zscore_is_outlier';
COMMENT ON FUNCTION is_outlier(double precision, double precision, text)
IS 'whether a score lies beyond the threshold; true for NaN, false for NULL';
