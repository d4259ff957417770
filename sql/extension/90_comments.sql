
-- Comments on the functions that have no overloads. They are found among the extension's members, because the
-- bare name would be ambiguous beside a user's function, and the signature would repeat the declaration.

DO $$
DECLARE
    script_path constant text := pg_catalog.current_setting('search_path');
    member record;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    FOR member IN
        SELECT p.oid::regprocedure AS signature, description
        FROM (VALUES
            ('zscore_profile', 'the center, spread, bounds and outlier count of each column and group'),
            ('zscore_outliers', 'the rows that are flagged in any column, worst first'),
            ('zscore_sweep', 'how many values each threshold would flag, under each score'),
            ('zscore_histogram', 'a histogram of a column with its bounds and outliers, as text or SVG'),
            ('zscore_plot', 'a scatter plot with its outliers marked, as text or SVG'),
            ('zscore_assert', 'the number of flagged rows; an error that lists the worst if there are too many'),
            ('zscore_series', 'a metric for each group and time bucket, judged against its own past'),
            ('zscore_init', 'makes the tables for the caller''s checks, runs and incidents; safe to repeat'),
            ('zscore_add_check', 'tries a check and saves it, in place of any that has its name'),
            ('zscore_watch', 'saves one check of a table''s volume, freshness, NULLs, measures, values and columns'),
            ('zscore_watch_schema', 'watches each table of a schema that has no watch yet, and says how'),
            ('zscore_drop_check', 'deletes a check with its runs and incidents'),
            ('zscore_run_checks', 'judges what is new since the last run, and records incidents'),
            ('zscore_status', 'the status, last run and open incidents of each check'),
            ('zscore_assert_checks', 'raises an error for an open incident, or a check that failed or is overdue'),
            ('zscore_explain', 'the values of the source''s columns that account for an incident'),
            ('zscore_plot_incident', 'a chart of the stored series around an incident, as text or SVG'),
            ('zscore_dismiss', 'stops failing on an incident, and keeps its points out of the baseline'),
            ('zscore_accept', 'takes an incident as a real change of level, and learns from it')
        ) AS comments(name, description)
        JOIN pg_proc p ON p.proname = comments.name
        JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_proc'::regclass, p.oid, 'e')
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'zscore'
    LOOP
        EXECUTE format('COMMENT ON FUNCTION %s IS %L', member.signature, member.description);
    END LOOP;
    PERFORM set_config('search_path', script_path, true);
END
$$;
