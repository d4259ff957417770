-- The tables that zscore_init makes, in the schema that stands in for the at sign.
--
-- They hold only built-in types and do not belong to the extension, so pg_dump treats them as any others.

CREATE TABLE @.zscore_checks (
    name text PRIMARY KEY,
    source text NOT NULL,
    time_column text,
    metric text NOT NULL,
    value_column text,
    bucket interval NOT NULL,
    group_by text[] NOT NULL,
    direction text NOT NULL,
    time_zone text NOT NULL,
    threshold double precision,
    history bigint,
    season text,
    min_rows bigint,
    min_spread double precision,
    merge_gap bigint,
    delay interval NOT NULL,
    revision bigint NOT NULL DEFAULT 1,
    watched_from timestamptz,
    judged_until timestamptz,
    format_version integer NOT NULL DEFAULT 2 CHECK (format_version = 2),
    min_value double precision,
    max_value double precision,
    min_change double precision,
    holidays date[],
    columns text[],
    source_columns jsonb,
    stored_until timestamptz
);
COMMENT ON TABLE @.zscore_checks IS 'saved zscore checks; change them with zscore_add_check and zscore_drop_check';
COMMENT ON COLUMN @.zscore_checks.revision IS 'goes up when a replacement measures something else';
COMMENT ON COLUMN @.zscore_checks.watched_from IS 'faults that ended before this are old history, and are not recorded';

CREATE TABLE @.zscore_runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    check_name text NOT NULL REFERENCES @.zscore_checks ON UPDATE CASCADE ON DELETE CASCADE,
    ran_at timestamptz NOT NULL DEFAULT now(),
    as_of timestamptz NOT NULL,
    status text NOT NULL CHECK (status IN ('ok', 'alert', 'error')),
    points bigint NOT NULL,
    new_incidents bigint NOT NULL,
    message text,
    series bigint,
    warming_up bigint
);
CREATE INDEX ON @.zscore_runs (check_name, id);
CREATE INDEX ON @.zscore_runs (check_name, as_of);
COMMENT ON TABLE @.zscore_runs IS 'the last 90 days of runs of each zscore check';

CREATE TABLE @.zscore_incidents (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    check_name text NOT NULL REFERENCES @.zscore_checks ON UPDATE CASCADE ON DELETE CASCADE,
    revision bigint NOT NULL,
    group_key jsonb NOT NULL,
    state text NOT NULL CHECK (state IN ('open', 'closed', 'retracted', 'dismissed', 'accepted')),
    is_ongoing boolean NOT NULL,
    started_at timestamptz NOT NULL,
    last_at timestamptz NOT NULL,
    value double precision,
    expected double precision,
    low double precision,
    high double precision,
    score double precision,
    reason text,
    recorded_at timestamptz NOT NULL DEFAULT now(),
    metric text,
    column_name text,
    category text,
    detail text,
    answered_by text,
    answered_at timestamptz,
    note text
);
CREATE INDEX ON @.zscore_incidents (check_name, last_at);
COMMENT ON TABLE @.zscore_incidents IS 'what zscore checks have found; value to reason describe the first flagged point';

REVOKE ALL ON @.zscore_checks, @.zscore_runs, @.zscore_incidents FROM PUBLIC;

-- The migration from format 1 runs the rest of this file too.

COMMENT ON COLUMN @.zscore_checks.format_version IS 'its default is the format of all the zscore tables';

CREATE TABLE @.zscore_findings (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL REFERENCES @.zscore_incidents ON DELETE CASCADE,
    group_key jsonb NOT NULL,
    metric text NOT NULL,
    column_name text,
    category text,
    started_at timestamptz NOT NULL,
    last_at timestamptz NOT NULL,
    is_ongoing boolean NOT NULL,
    is_retracted boolean NOT NULL,
    is_lead boolean NOT NULL
);
CREATE INDEX ON @.zscore_findings (incident_id);
COMMENT ON TABLE @.zscore_findings IS 'the runs of flagged points, each in one series, that make up each incident';

-- It has no key and no foreign key, because a first run writes many rows.
CREATE TABLE @.zscore_points (
    check_name text NOT NULL,
    group_key jsonb NOT NULL,
    metric text NOT NULL,
    column_name text,
    ts timestamptz NOT NULL,
    value double precision,
    n bigint NOT NULL,
    sample bigint NOT NULL,
    counts jsonb,
    expected double precision,
    low double precision,
    high double precision,
    score double precision,
    status text,
    reason text
);
CREATE INDEX ON @.zscore_points (check_name, ts);
-- Otherwise a publication of all tables would forbid deleting from it.
ALTER TABLE @.zscore_points REPLICA IDENTITY FULL;
COMMENT ON TABLE @.zscore_points IS 'the history that zscore checks have measured, with their verdicts';

REVOKE ALL ON @.zscore_findings, @.zscore_points FROM PUBLIC;
