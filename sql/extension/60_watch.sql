-- Watching whole tables.

CREATE FUNCTION zscore_watch(
    source regclass, time_column text DEFAULT NULL, name text DEFAULT NULL, columns text[] DEFAULT NULL,
    bucket interval DEFAULT '1 day', group_by text[] DEFAULT '{}', time_zone text DEFAULT NULL,
    delay interval DEFAULT '0', holidays date[] DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION zscore_watch_schema(
    schema text, bucket interval DEFAULT '1 day', time_zone text DEFAULT NULL, delay interval DEFAULT '0',
    holidays date[] DEFAULT NULL)
RETURNS TABLE (source text, check_name text, time_column text, message text)
LANGUAGE c AS 'MODULE_PATHNAME';

DO $$
DECLARE
    support record;
    x_type text;
BEGIN
    FOR support IN SELECT * FROM (VALUES
        ('zscore_value_counts_step(internal, anyelement)', 'internal', ''),
        ('zscore_value_counts_combine(internal, internal)', 'internal', ''),
        ('zscore_value_counts_serialize(internal)', 'bytea', 'STRICT'),
        ('zscore_value_counts_deserialize(bytea, internal)', 'internal', 'STRICT'),
        ('zscore_value_counts_final(internal)', 'text', '')
    ) AS t(signature, result, strictness) LOOP
        EXECUTE pg_catalog.format($each_function$
CREATE FUNCTION %1$s RETURNS %2$s %3$s IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION %1$s IS 'aggregate support function';
        $each_function$, support.signature, support.result, support.strictness);
    END LOOP;

    FOREACH x_type IN ARRAY '{text,bigint}'::text[] LOOP
        EXECUTE pg_catalog.format($each_type$
CREATE AGGREGATE zscore_value_counts(x %1$s) (
    STYPE = internal, SSPACE = 1024, SFUNC = zscore_value_counts_step, COMBINEFUNC = zscore_value_counts_combine,
    SERIALFUNC = zscore_value_counts_serialize, DESERIALFUNC = zscore_value_counts_deserialize,
    FINALFUNC = zscore_value_counts_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE zscore_value_counts(%1$s) IS 'support for zscore_watch';
        $each_type$, x_type);
    END LOOP;
END
$$;

