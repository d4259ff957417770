
-- Saved checks. Only the role that owns their tables defines and runs them.

CREATE FUNCTION zscore_init(schema text DEFAULT pg_catalog.current_schema())
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_add_check(
    name text, source regclass, time_column text, metric text DEFAULT 'count', value_column text DEFAULT NULL,
    bucket interval DEFAULT '1 day', group_by text[] DEFAULT '{}', direction text DEFAULT 'both',
    time_zone text DEFAULT NULL, threshold double precision DEFAULT NULL, history bigint DEFAULT NULL,
    season text DEFAULT NULL, min_rows bigint DEFAULT NULL, min_spread double precision DEFAULT NULL,
    merge_gap bigint DEFAULT NULL, delay interval DEFAULT '0',
    min_value double precision DEFAULT NULL, max_value double precision DEFAULT NULL,
    min_change double precision DEFAULT NULL, holidays date[] DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_drop_check(name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_run_checks(names text[] DEFAULT NULL, as_of timestamptz DEFAULT pg_catalog.now())
RETURNS TABLE (check_name text, status text, points bigint, new_incidents bigint, message text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE zscore_run(names text[] DEFAULT NULL, as_of timestamptz DEFAULT pg_catalog.now())
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE zscore_run(text[], timestamptz) IS 'runs checks as zscore_run_checks does, and commits after each';

CREATE FUNCTION zscore_status()
RETURNS TABLE (check_name text, status text, last_run_at timestamptz, open_incidents bigint, series bigint,
               warming_up bigint, message text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_assert_checks(max_age interval DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_dismiss(incident_id bigint, note text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_accept(incident_id bigint, note text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
