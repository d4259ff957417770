
-- Baselines.

DO $$
DECLARE
    support record;
    aggregate record;
    x_type text;
BEGIN
    -- Only a superuser can declare a function that takes "internal", so none of these polymorphic
    -- ones can be shadowed by a closer match.
    FOR support IN SELECT * FROM (VALUES
        ('zscore_agg_combine(state bytea, other bytea)', 'bytea', ''),
        ('zscore_agg_final(state bytea)', 'zscore_baseline', ''),
        ('zscore_agg_enter(internal, anyelement)', 'internal', ''),
        ('zscore_agg_leave(internal, anyelement)', 'internal', ''),
        ('zscore_agg_frame_final(internal)', 'zscore_baseline', ''),
        ('zscore_merge_step(state bytea, baseline zscore_baseline)', 'bytea', ''),
        ('zscore_merge_final(state bytea)', 'zscore_baseline', ''),
        ('zscore_merge_enter(internal, zscore_baseline)', 'internal', ''),
        ('zscore_merge_leave(internal, zscore_baseline)', 'internal', ''),
        ('zscore_merge_frame_final(internal)', 'zscore_baseline', ''),
        ('zscore_median_step(internal, anyelement)', 'internal', ''),
        ('zscore_median_leave(internal, anyelement)', 'internal', ''),
        ('zscore_median_combine(internal, internal)', 'internal', ''),
        ('zscore_median_serialize(internal)', 'bytea', 'STRICT'),
        ('zscore_median_deserialize(bytea, internal)', 'internal', 'STRICT'),
        ('zscore_median_final(internal)', 'double precision', ''),
        ('zscore_mad_final(internal)', 'double precision', ''),
        ('modified_zscore_agg_final(internal)', 'zscore_baseline', '')
    ) AS t(signature, result, strictness) LOOP
        EXECUTE pg_catalog.format($each_function$
CREATE FUNCTION %1$s RETURNS %2$s %3$s IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION %1$s IS 'aggregate support function';
        $each_function$, support.signature, support.result, support.strictness);
    END LOOP;

    FOREACH x_type IN ARRAY '{smallint,integer,bigint,real,double precision,numeric,interval}'::text[] LOOP
        EXECUTE pg_catalog.format($each_type$

CREATE FUNCTION zscore_agg_step(state bytea, x %1$s)
RETURNS bytea IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_agg_step(bytea, %1$s) IS 'aggregate support function';

CREATE AGGREGATE zscore_agg(x %1$s) (
    STYPE = bytea, SSPACE = 136, SFUNC = zscore_agg_step, COMBINEFUNC = zscore_agg_combine,
    FINALFUNC = zscore_agg_final, PARALLEL = SAFE,
    MSTYPE = internal, MSFUNC = zscore_agg_enter, MINVFUNC = zscore_agg_leave, MFINALFUNC = zscore_agg_frame_final
);
COMMENT ON AGGREGATE zscore_agg(%1$s) IS 'the baseline of mean and sample standard deviation';

CREATE FUNCTION zscore(x %1$s, baseline zscore_baseline, min_rows bigint DEFAULT 2,
                       min_spread double precision DEFAULT 0)
RETURNS double precision IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME', 'zscore_against_baseline';
COMMENT ON FUNCTION zscore(%1$s, zscore_baseline, bigint, double precision)
IS 'spreads from the center of a baseline of either method';

CREATE FUNCTION zscore_clip(x %1$s, baseline zscore_baseline, threshold double precision DEFAULT 3,
                            min_rows bigint DEFAULT 2, min_spread double precision DEFAULT 0)
RETURNS double precision IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_clip(%1$s, zscore_baseline, double precision, bigint, double precision)
IS 'x pulled in to the bounds of a baseline';

        $each_type$, x_type);

        FOR aggregate IN SELECT * FROM (VALUES
            ('modified_zscore_agg', 'the baseline of median and scaled median absolute deviation'),
            ('zscore_median', 'the exact median of the finite values'),
            ('zscore_mad', 'the exact, unscaled median absolute deviation of the finite values')
        ) AS t(name, description) LOOP
            EXECUTE pg_catalog.format($each_aggregate$
CREATE AGGREGATE %1$s(x %2$s) (
    STYPE = internal, SSPACE = 256, SFUNC = zscore_median_step, COMBINEFUNC = zscore_median_combine,
    SERIALFUNC = zscore_median_serialize, DESERIALFUNC = zscore_median_deserialize,
    FINALFUNC = %1$s_final, PARALLEL = SAFE,
    MSTYPE = internal, MSFUNC = zscore_median_step, MINVFUNC = zscore_median_leave, MFINALFUNC = %1$s_final
);
COMMENT ON AGGREGATE %1$s(%2$s) IS %3$L;
            $each_aggregate$, aggregate.name, x_type, aggregate.description);
        END LOOP;
    END LOOP;
END
$$;

-- Planning a call with OVER must load the library, or a connection's first query would miss the plan node.
-- CREATE AGGREGATE has no SUPPORT clause. Only speed depends on this, and pg_upgrade does not carry it over.
DO $$
DECLARE
    script_path constant text := pg_catalog.current_setting('search_path');
    support constant pg_catalog.oid := 'zscore_window_support(pg_catalog.internal)'::pg_catalog.regprocedure;
    steps constant pg_catalog.oid[] := ARRAY[
        'zscore_agg_enter(pg_catalog.internal, pg_catalog.anyelement)',
        'zscore_median_step(pg_catalog.internal, pg_catalog.anyelement)'
    ]::pg_catalog.regprocedure[];
BEGIN
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    UPDATE pg_proc SET prosupport = support
    FROM pg_aggregate JOIN pg_depend ON (classid, objid, deptype) = ('pg_proc'::regclass, aggfnoid, 'e')
    WHERE oid = aggfnoid AND aggmtransfn = ANY (steps);
    PERFORM set_config('search_path', script_path, true);
END
$$;

CREATE AGGREGATE zscore_merge(baseline zscore_baseline) (
    STYPE = bytea, SSPACE = 136, SFUNC = zscore_merge_step, COMBINEFUNC = zscore_agg_combine,
    FINALFUNC = zscore_merge_final, PARALLEL = SAFE,
    MSTYPE = internal, MSFUNC = zscore_merge_enter, MINVFUNC = zscore_merge_leave, MFINALFUNC = zscore_merge_frame_final
);
COMMENT ON AGGREGATE zscore_merge(zscore_baseline) IS 'the baseline of all the values behind several zscore baselines';

CREATE FUNCTION zscore_bounds(baseline zscore_baseline, threshold double precision DEFAULT 3,
                              min_rows bigint DEFAULT 2, min_spread double precision DEFAULT 0,
                              OUT low double precision, OUT high double precision)
IMMUTABLE PARALLEL SAFE
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION zscore_bounds(zscore_baseline, double precision, bigint, double precision)
IS 'the lowest and highest values that a baseline does not flag';
