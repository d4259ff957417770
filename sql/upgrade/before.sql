-- An update is this file, then the declarations of sql/extension as CREATE OR REPLACE, then after.sql.

\echo Use "ALTER EXTENSION zscore UPDATE" to load this file. \quit

-- CREATE OR REPLACE cannot add an argument or a result column. So each function that no other member uses
-- steps aside under another name, and after.sql gives it its new declaration.
DO $$
DECLARE
    script_path constant text := pg_catalog.current_setting('search_path');
    member record;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    -- Earlier servers let an extension's script replace a function that is not its own (CVE-2022-2625).
    IF current_setting('server_version_num')::integer < 140005 THEN
        RAISE feature_not_supported USING
            MESSAGE = 'updating zscore needs PostgreSQL 14.5 or later',
            HINT = 'Install the latest minor release of PostgreSQL first.';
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
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', member.signature, member.name || ' (set aside)');
    END LOOP;
    PERFORM set_config('search_path', script_path, true);
END
$$;
