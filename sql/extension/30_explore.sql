
-- Exploring a table. These run with the caller's privileges, and only read.

DO $$
DECLARE
    scoring_options constant text := $options$
        direction text DEFAULT 'both', group_by text[] DEFAULT '{}', population boolean DEFAULT false,
        min_rows bigint DEFAULT 2, min_spread double precision DEFAULT 0 $options$;
    flagging_options constant text := pg_catalog.textcat($options$
        method text DEFAULT 'adjusted_zscore', threshold double precision DEFAULT 3, $options$, scoring_options);
BEGIN
    EXECUTE pg_catalog.format($functions$

CREATE FUNCTION zscore_profile(source regclass, columns text[] DEFAULT NULL, %1$s)
RETURNS TABLE (column_name text, group_key jsonb, n bigint, null_count bigint, non_finite bigint,
               center double precision, spread double precision, low double precision, high double precision,
               outliers bigint, outlier_pct double precision, worst_value double precision,
               worst_score double precision, note text)
STABLE LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_outliers(source regclass, columns text[] DEFAULT NULL, %1$s)
RETURNS TABLE (row_key jsonb, worst_column text, worst_score double precision, scores jsonb, row_data jsonb)
STABLE LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_sweep(source regclass, column_name text,
                             thresholds double precision[] DEFAULT '{2,2.5,3,3.5,4,5}', %2$s)
RETURNS TABLE (threshold double precision, zscore_outliers bigint, modified_zscore_outliers bigint,
               adjusted_zscore_outliers bigint)
STABLE LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_histogram(source regclass, column_name text, format text DEFAULT 'text', %1$s)
RETURNS text
STABLE LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_plot(source regclass, x_column text, y_column text, columns text[] DEFAULT NULL,
                            hide_outliers boolean DEFAULT false, format text DEFAULT 'text', %1$s,
                            band text[] DEFAULT NULL)
RETURNS text
STABLE LANGUAGE c AS 'MODULE_PATHNAME';

-- Volatile, so that the planner neither runs it early nor drops it as unused.
CREATE FUNCTION zscore_assert(source regclass, columns text[] DEFAULT NULL, max_outliers bigint DEFAULT 0, %1$s)
RETURNS bigint
VOLATILE LANGUAGE c AS 'MODULE_PATHNAME';

    $functions$, flagging_options, scoring_options);
END
$$;

CREATE FUNCTION zscore_joint_step(state internal, x double precision[])
RETURNS internal IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_joint_step(internal, double precision[]) IS 'support for zscore_joint_agg';

CREATE FUNCTION zscore_joint_final(state internal)
RETURNS bytea IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_joint_final(internal) IS 'support for zscore_joint_agg';

CREATE AGGREGATE zscore_joint_agg(x double precision[]) (
    SFUNC = zscore_joint_step, STYPE = internal, SSPACE = 1000000, FINALFUNC = zscore_joint_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE zscore_joint_agg(double precision[]) IS 'support for the method mahalanobis';

CREATE FUNCTION zscore_joint_parts(fit bytea, x double precision[], min_rows bigint, threshold double precision)
RETURNS double precision[] IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_joint_parts(bytea, double precision[], bigint, double precision)
IS 'support for the method mahalanobis';
