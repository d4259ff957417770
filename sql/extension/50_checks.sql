
-- Saved checks. They run as the caller, on tables that the caller owns.

CREATE FUNCTION zscore_init(schema text DEFAULT pg_catalog.current_schema())
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_init IS 'makes the tables for the caller''s checks, runs and incidents; safe to repeat';

CREATE FUNCTION zscore_add_check(
    name text, source regclass, time_column text, metric text DEFAULT 'count', value_column text DEFAULT NULL,
    bucket interval DEFAULT '1 day', group_by text[] DEFAULT '{}', direction text DEFAULT 'both',
    time_zone text DEFAULT NULL, threshold double precision DEFAULT NULL, history bigint DEFAULT NULL,
    season text DEFAULT NULL, min_rows bigint DEFAULT NULL, min_spread double precision DEFAULT NULL,
    merge_gap bigint DEFAULT NULL, delay interval DEFAULT '0')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_add_check IS 'tries a check and saves it, in place of any that has its name';

CREATE FUNCTION zscore_drop_check(name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_drop_check IS 'deletes a check with its runs and incidents';

CREATE FUNCTION zscore_run_checks(names text[] DEFAULT NULL, as_of timestamptz DEFAULT pg_catalog.now())
RETURNS TABLE (check_name text, status text, points bigint, new_incidents bigint, message text)
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_run_checks IS 'judges what is new since the last run, and records incidents';

CREATE FUNCTION zscore_assert_checks(max_age interval DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_assert_checks IS 'raises an error for an open incident, or a check that failed or is overdue';

CREATE FUNCTION zscore_dismiss(incident_id bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_dismiss IS 'stops failing on an incident, and keeps its points out of the baseline';

CREATE FUNCTION zscore_accept(incident_id bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_accept IS 'takes an incident as a real change of level, and learns from it';
