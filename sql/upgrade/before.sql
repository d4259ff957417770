-- An update is this file, then the declarations of sql/extension as CREATE OR REPLACE, then after.sql.

\echo Use "ALTER EXTENSION zscore UPDATE" to load this file. \quit

-- CREATE OR REPLACE cannot add an argument or a result column. So each function or procedure that no other member
-- uses steps aside under another name, and after.sql gives it its new declaration.
DO $$
DECLARE
    script_path constant text := pg_catalog.current_setting('search_path');
    member record;
    strangers text;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    -- Earlier servers let an extension's script replace a function that is not its own (CVE-2022-2625).
    IF current_setting('server_version_num')::integer < 140005 THEN
        RAISE feature_not_supported USING
            MESSAGE = 'updating zscore needs PostgreSQL 14.5 or later',
            HINT = 'Install the latest minor release of PostgreSQL first.';
    END IF;

    -- The extension's owner can add functions of its own to it, and this script would declare them again as a superuser.
    SELECT string_agg(p.oid::regprocedure::text, ', ' ORDER BY p.oid) INTO strangers
    FROM pg_extension e
    JOIN pg_depend d ON (d.refclassid, d.refobjid, d.deptype) = (e.tableoid, e.oid, 'e')
    JOIN pg_proc p ON (p.tableoid, p.oid) = (d.classid, d.objid)
    WHERE e.extname = 'zscore' AND p.prokind <> 'a' AND p.probin IS DISTINCT FROM 'MODULE_PATHNAME';
    IF strangers IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('extension zscore has members that are not its own: %s', strangers),
            HINT = 'Nothing was changed. Take them out with ALTER EXTENSION zscore DROP ROUTINE, and run the update.';
    END IF;

    FOR member IN
        WITH members AS (
            SELECT d.classid, d.objid FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
            WHERE d.deptype = 'e' AND e.extname = 'zscore'
        )
        SELECT p.oid::regprocedure AS signature, p.proname AS name
        FROM pg_proc p JOIN members m ON (m.classid, m.objid) = (p.tableoid, p.oid)
        WHERE p.prokind <> 'a' AND NOT EXISTS (
            SELECT FROM pg_depend d JOIN members USING (classid, objid)
            WHERE (d.refclassid, d.refobjid) = (p.tableoid, p.oid)
        )
    LOOP
        EXECUTE format('ALTER ROUTINE %s RENAME TO %I', member.signature, member.name || ' (set aside)');
    END LOOP;
    PERFORM set_config('search_path', script_path, true);
END
$$;
