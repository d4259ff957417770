
-- Each function that before.sql set aside takes the place of its successor: the new function with its name whose
-- arguments and result columns begin with its own. It keeps its OID, and so its privileges and all that uses it.
--
-- No command lengthens a signature, so that step writes to pg_proc. Stored queries stay valid, because they hold
-- only the arguments that were written (the planner adds the defaults) and the number of columns that they read.
DO $$
DECLARE
    script_path constant text := pg_catalog.current_setting('search_path');
    members oid[];
    former pg_catalog.pg_proc;
    successor pg_catalog.pg_proc;
    function_name text;
    former_result text;
    successor_result text;
    gains_columns boolean;
    obstacles text;
    definition text;
    description text;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    members := ARRAY(
        SELECT d.objid FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid JOIN pg_proc p ON p.oid = d.objid
        WHERE d.deptype = 'e' AND d.classid = 'pg_proc'::regclass AND e.extname = 'zscore'
          -- Only a superuser can have made these, even if the owner has added members since before.sql looked.
          AND p.probin = 'MODULE_PATHNAME'
    );

    FOR former IN SELECT * FROM pg_proc WHERE oid = ANY (members) AND proname LIKE '% (set aside)' ORDER BY oid LOOP
        function_name := replace(former.proname, ' (set aside)', '');
        former_result := pg_get_function_result(former.oid);

        SELECT * INTO successor FROM pg_proc p
        WHERE p.oid = ANY (members) AND p.proname = function_name
          AND (p.prokind, p.prorettype) = (former.prokind, former.prorettype)
          AND (pg_get_function_identity_arguments(former.oid) = ''
               OR starts_with(pg_get_function_identity_arguments(p.oid) || ',',
                              pg_get_function_identity_arguments(former.oid) || ','))
          AND p.pronargs - p.pronargdefaults <= former.pronargs - former.pronargdefaults
          AND (pg_get_function_result(p.oid) IS NOT DISTINCT FROM former_result  -- A procedure's is NULL.
               OR starts_with(pg_get_function_result(p.oid), regexp_replace(former_result, '\)$', '') || ','))
        ORDER BY p.pronargs LIMIT 1;
        successor_result := pg_get_function_result(successor.oid);
        gains_columns := successor_result <> former_result;

        -- A dump names a function's columns by position, so a new one would take the name of whatever follows it.
        SELECT string_agg(DISTINCT coalesce(view.type || ' ' || view.identity,
                                            pg_describe_object(d.classid, d.objid, d.objsubid)), ', ')
        INTO obstacles
        FROM pg_depend d
        LEFT JOIN pg_rewrite rule ON (rule.tableoid, rule.oid) = (d.classid, d.objid)
        LEFT JOIN pg_proc routine ON (routine.tableoid, routine.oid) = (d.classid, d.objid)
        LEFT JOIN pg_policy policy ON (policy.tableoid, policy.oid) = (d.classid, d.objid)
        LEFT JOIN pg_identify_object('pg_class'::regclass, rule.ev_class, 0) view ON true
        WHERE (d.refclassid, d.refobjid) = ('pg_proc'::regclass, former.oid)
          AND (successor.oid IS NULL OR gains_columns AND concat(
                  pg_get_ruledef(rule.oid), pg_get_function_sqlbody(routine.oid),
                  pg_get_expr(policy.polqual, policy.polrelid), pg_get_expr(policy.polwithcheck, policy.polrelid)
              ) ~ 'WITH ORDINALITY|ROWS FROM');
        IF obstacles IS NOT NULL THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = format('cannot update function %s, which is used by %s', function_name, obstacles),
                DETAIL = CASE WHEN gains_columns
                    THEN 'It gains a result column, which would displace those of WITH ORDINALITY or ROWS FROM.'
                    ELSE 'The new version has no function that can take its place.' END,
                HINT = 'Nothing was changed. Drop those objects, run the update, and create them again.';
        END IF;
        IF successor.oid IS NULL THEN
            EXECUTE format('DROP ROUTINE %s', former.oid::regprocedure);
            CONTINUE;
        END IF;

        definition := pg_get_functiondef(successor.oid);
        description := obj_description(successor.oid, 'pg_proc');
        EXECUTE format('DROP ROUTINE %s', successor.oid::regprocedure);
        EXECUTE format('ALTER ROUTINE %s RENAME TO %I', former.oid::regprocedure, function_name);
        IF gains_columns OR successor.pronargs > former.pronargs THEN
            UPDATE pg_proc
            SET pronargs = successor.pronargs, proargtypes = successor.proargtypes,
                proallargtypes = successor.proallargtypes, proargmodes = successor.proargmodes,
                proargnames = successor.proargnames,
                pronargdefaults = successor.pronargdefaults, proargdefaults = successor.proargdefaults
            WHERE oid = former.oid;
        END IF;
        -- This sets everything else, and records what the new signature depends on.
        EXECUTE definition;
        EXECUTE format('COMMENT ON ROUTINE %s IS %L', former.oid::regprocedure, description);
    END LOOP;
    PERFORM set_config('search_path', script_path, true);
END
$$;
