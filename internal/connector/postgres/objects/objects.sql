-- Each row is one object of the database, in an order in which they can mostly be created. $1 is a schema to leave out.
--
--   address     its catalog's OID and its own, as needs.sql has them; NULL for a property of another object
--   wholes      the addresses of the objects whose property it is
--   relation    the table or view that it belongs to
--   statements  what creates it; NULL if only a person can
--   removal     what drops it; NULL if the statements replace it
--   definition  what to compare, if not the statements
--
-- Columns that older servers lack are read through to_jsonb.
WITH space AS (
    SELECT oid, nspname, 'pg_namespace'::regclass::oid || ':' || oid AS address FROM pg_namespace
    WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', $1)
), member AS (
    SELECT classid || ':' || objid AS address FROM pg_depend WHERE deptype = 'e'
), rel AS (
    SELECT c.*, c.oid::regclass::text AS name, c.tableoid || ':' || c.oid AS address,
        CASE WHEN c.relkind = 'p' THEN '' ELSE 'ONLY ' END || c.oid::regclass::text AS own
    FROM pg_class c JOIN space ON space.oid = c.relnamespace WHERE c.tableoid || ':' || c.oid NOT IN (TABLE member)
), col AS (
    SELECT a.*, r.relkind, r.relispartition, r.relnamespace, r.address, r.name AS relname, format('%s.%I', r.name, a.attname) AS name,
        format('ALTER TABLE %s%s ALTER %I ', CASE WHEN r.relkind <> 'v' THEN 'ONLY ' END, r.name, a.attname) AS alter,
        COALESCE(to_jsonb(a)->>'attgenerated', '') AS generated
    FROM pg_attribute a JOIN rel r ON r.oid = a.attrelid WHERE a.attnum > 0 AND NOT a.attisdropped AND r.relkind IN ('r', 'p', 'v', 'm')
), typ AS (
    SELECT t.*, t.oid::regtype::text AS name, t.tableoid || ':' || t.oid AS address FROM pg_type t JOIN space ON space.oid = t.typnamespace
    WHERE t.tableoid || ':' || t.oid NOT IN (TABLE member) AND t.typtype <> 'm' AND NOT EXISTS (SELECT FROM pg_type e WHERE e.typarray = t.oid)
        AND (t.typrelid = 0 OR (SELECT relkind FROM pg_class WHERE oid = t.typrelid) = 'c')
), proc AS (
    SELECT p.*, p.oid::regprocedure::text AS name, p.tableoid || ':' || p.oid AS address FROM pg_proc p JOIN space ON space.oid = p.pronamespace
    WHERE NOT EXISTS (SELECT FROM pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype IN ('e', 'i'))
), seq AS (
    SELECT r.*, d.deptype, d.refobjid, d.refobjsubid, format_type(s.seqtypid, NULL) AS type,
        format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', s.seqincrement, s.seqmin, s.seqmax, s.seqstart, s.seqcache,
            CASE WHEN NOT s.seqcycle THEN 'NO ' END) AS options
    FROM rel r JOIN pg_sequence s ON s.seqrelid = r.oid
    LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = r.oid AND d.refobjsubid > 0 AND d.deptype IN ('a', 'i')
), idx AS (
    SELECT i.*, r.name, r.relname, r.relnamespace, r.address, k.oid AS constraint_oid, k.tableoid || ':' || k.oid AS constraint_address,
        pg_get_indexdef(i.indexrelid) AS definition
    FROM pg_index i JOIN rel r ON r.oid = i.indexrelid
    LEFT JOIN pg_constraint k ON k.conindid = i.indexrelid AND k.conrelid = i.indrelid AND k.contype IN ('p', 'u', 'x')
    WHERE i.indisvalid OR r.relkind = 'I'
), con AS (
    SELECT k.*, k.tableoid || ':' || k.oid AS address, r.relnamespace, r.name AS relname, format('%I on %s', k.conname, r.name) AS name,
        pg_get_constraintdef(k.oid) AS definition, format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', r.name, k.conname) AS removal,
        format('ALTER TABLE %s VALIDATE CONSTRAINT %I', r.name, k.conname) AS validation, r.relkind
    FROM pg_constraint k JOIN rel r ON r.oid = k.conrelid
), object (stage, address, wholes, kind, name, namespace, relation, statements, removal, definition) AS (

SELECT 1, address, NULL, 'schema', quote_ident(nspname), oid, NULL::oid, ARRAY[format('CREATE SCHEMA IF NOT EXISTS %I', nspname)], NULL, NULL FROM space

UNION ALL SELECT 2, x.tableoid || ':' || x.oid, NULL, 'extension', quote_ident(extname), extnamespace, NULL,
    ARRAY[format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s', extname, extnamespace::regnamespace)], NULL, 'any version'
FROM pg_extension x WHERE x.oid >= 16384

UNION ALL SELECT 3, c.tableoid || ':' || c.oid, NULL, 'collation', format('%I.%I', nspname, collname), collnamespace, NULL,
    ARRAY[format('CREATE COLLATION IF NOT EXISTS %I.%I (provider = %s, deterministic = %s, %s)', nspname, collname,
        CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END, COALESCE(j->>'collisdeterministic', 'true'),
        CASE WHEN collprovider = 'c' THEN format('lc_collate = %L, lc_ctype = %L', collcollate, collctype)
            ELSE format('locale = %L', COALESCE(j->>'colllocale', j->>'colliculocale', collcollate)) END)], NULL, 'any'
FROM pg_collation c JOIN space ON space.oid = collnamespace, to_jsonb(c) j WHERE c.tableoid || ':' || c.oid NOT IN (TABLE member)

UNION ALL SELECT 4, address, NULL, 'type', name, typnamespace, NULL, CASE typtype
    WHEN 'e' THEN ARRAY[format('CREATE TYPE %s AS ENUM (%s)', name,
        (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))]
    WHEN 'd' THEN ARRAY[format('CREATE DOMAIN %s AS %s%s', name, format_type(typbasetype, typtypmod),
        (SELECT format(' COLLATE %s.%I', collnamespace::regnamespace, collname) FROM pg_collation
            WHERE oid = typcollation AND oid <> (SELECT typcollation FROM pg_type WHERE oid = t.typbasetype)))]
    WHEN 'c' THEN ARRAY[format('CREATE TYPE %s AS (%s)', name, (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped))]
    WHEN 'r' THEN (SELECT ARRAY[format('CREATE TYPE %s AS RANGE (subtype = %s%s)', name, rngsubtype::regtype, ', subtype_diff = ' || NULLIF(rngsubdiff::text, '-'))]
        FROM pg_range WHERE rngtypid = t.oid) END, NULL, 'any'
FROM typ t

UNION ALL SELECT 4 + rank() OVER labels / 1e6, NULL, address, 'label', format('%L of %s', enumlabel, name), typnamespace, NULL,
    ARRAY[format('ALTER TYPE %s ADD VALUE IF NOT EXISTS %L%s', name, enumlabel, ' AFTER ' || quote_literal(lag(enumlabel) OVER labels))], NULL, 'any'
FROM typ JOIN pg_enum ON enumtypid = typ.oid WINDOW labels AS (PARTITION BY enumtypid ORDER BY enumsortorder)

UNION ALL SELECT 5, address, NULL, CASE prokind WHEN 'p' THEN 'procedure' ELSE 'function' END, name, pronamespace, NULL,
    ARRAY[rtrim(pg_get_functiondef(oid), E'\n')], NULL, NULL
FROM proc WHERE prokind <> 'a'

UNION ALL SELECT 5, address, NULL, 'aggregate', name, pronamespace, NULL, CASE WHEN aggkind = 'n' AND aggmtransfn = 0::oid THEN
    ARRAY[format('CREATE OR REPLACE AGGREGATE %s.%I(%s) (%s)', pronamespace::regnamespace, proname, COALESCE(NULLIF(pg_get_function_arguments(p.oid), ''), '*'),
        concat_ws(', ', 'sfunc = ' || aggtransfn, 'stype = ' || aggtranstype::regtype, 'sspace = ' || NULLIF(aggtransspace, 0),
            'finalfunc = ' || NULLIF(aggfinalfn::text, '-'), CASE WHEN aggfinalextra THEN 'finalfunc_extra' END,
            'finalfunc_modify = ' || CASE aggfinalmodify WHEN 's' THEN 'shareable' WHEN 'w' THEN 'read_write' END,
            'combinefunc = ' || NULLIF(aggcombinefn::text, '-'), 'serialfunc = ' || NULLIF(aggserialfn::text, '-'),
            'deserialfunc = ' || NULLIF(aggdeserialfn::text, '-'), 'initcond = ' || quote_literal(agginitval),
            'sortop = ' || (SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = aggsortop),
            'parallel = ' || CASE proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' END))] END, NULL, NULL
FROM proc p JOIN pg_aggregate ON aggfnoid = p.oid

UNION ALL SELECT 5, NULL, address, 'privacy of', name, pronamespace, NULL, ARRAY[format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', name)], NULL, NULL
FROM proc WHERE NOT has_function_privilege('public', oid, 'EXECUTE')

UNION ALL SELECT 6, NULL, address, 'default of domain', name, typnamespace, NULL,
    ARRAY[format('ALTER DOMAIN %s SET DEFAULT %s', name, pg_get_expr(typdefaultbin, 0))], NULL, NULL
FROM typ WHERE typdefaultbin IS NOT NULL

-- The server cannot check a domain inside an array or a composite. The source has checked the same values, so a superuser says so.
UNION ALL SELECT 6, address, wholes, kind, name, namespace, NULL, before || CASE WHEN checking IS NOT NULL THEN ARRAY[format('DO %L', format(
    'BEGIN %s; EXCEPTION WHEN feature_not_supported THEN IF current_setting(''is_superuser'')::bool THEN %s; ELSE RAISE WARNING %L; END IF; END',
    checking, vouching, 'the old values cannot be checked for the ' || kind || ' ' || replace(name, '%', '%%')))] END, removal, NULL
FROM (
    SELECT NULL, address, 'NOT NULL of domain', name, typnamespace, '{}'::text[], format('ALTER DOMAIN %s SET NOT NULL', name),
        format('UPDATE pg_catalog.pg_type SET typnotnull = true WHERE oid = %L::regtype', name), NULL
    FROM typ WHERE typtype = 'd' AND typnotnull
    UNION ALL SELECT k.tableoid || ':' || k.oid, NULL, 'domain constraint', format('%I on %s', conname, name), typnamespace,
        ARRAY[format('ALTER DOMAIN %s ADD CONSTRAINT %I %s%s', name, conname, pg_get_constraintdef(k.oid), CASE WHEN convalidated THEN ' NOT VALID' END)],
        CASE WHEN convalidated THEN format('ALTER DOMAIN %s VALIDATE CONSTRAINT %I', name, conname) END,
        format('UPDATE pg_catalog.pg_constraint SET convalidated = true WHERE contypid = %L::regtype AND conname = %L', name, conname),
        format('ALTER DOMAIN %s DROP CONSTRAINT IF EXISTS %I', name, conname)
    FROM typ JOIN pg_constraint k ON contypid = typ.oid AND contype = 'c'
) rule (address, wholes, kind, name, namespace, before, checking, vouching, removal)

UNION ALL SELECT 7, address, NULL, 'table', name, relnamespace, oid, NULL, NULL, CASE relkind WHEN 'p' THEN 'partitioned' ELSE 'plain' END
FROM rel WHERE relkind IN ('r', 'p') AND NOT relispartition

UNION ALL SELECT 7, address, parent.tableoid || ':' || parent.oid, 'partition', name, r.relnamespace, r.oid,
    ARRAY[format('CREATE TABLE %s PARTITION OF %s %s%s', name, parent.oid::regclass, pg_get_expr(r.relpartbound, 0), ' PARTITION BY ' || pg_get_partkeydef(r.oid))],
    NULL, format('%s %s', parent.oid::regclass, pg_get_expr(r.relpartbound, 0))
FROM rel r JOIN pg_inherits ON inhrelid = r.oid JOIN pg_class parent ON parent.oid = inhparent WHERE r.relkind IN ('r', 'p') AND r.relispartition

UNION ALL SELECT 8, NULL, address, 'column type', name, relnamespace, attrelid, NULL, NULL,
    concat_ws(' ', format_type(atttypid, atttypmod), CASE WHEN generated <> '' THEN 'generated' END)
FROM col WHERE relkind IN ('r', 'p') AND NOT relispartition

-- It comes before any view, which would block it.
UNION ALL SELECT 4.5, NULL, col.address || ' ' || l.tableoid || ':' || l.oid, 'collation of', name, relnamespace, attrelid,
    ARRAY[format('ALTER TABLE %s ALTER %I TYPE %s COLLATE %s.%I', relname, attname, format_type(atttypid, atttypmod), collnamespace::regnamespace, collname)], NULL, NULL
FROM col JOIN pg_collation l ON l.oid = attcollation JOIN pg_type t ON t.oid = atttypid
WHERE attcollation <> t.typcollation AND relkind IN ('r', 'p') AND attinhcount = 0

UNION ALL SELECT 8, NULL, r.address || ' ' || 'pg_class'::regclass::oid || ':' || inhparent, 'inheritance of', format('%s from %s', name, inhparent::regclass), relnamespace, r.oid,
    ARRAY[format('ALTER TABLE %s INHERIT %s', name, inhparent::regclass)], NULL, NULL
FROM rel r JOIN pg_inherits ON inhrelid = r.oid WHERE relkind = 'r' AND NOT relispartition

-- No statement makes a child's column one that it only inherits. pg_upgrade, too, writes to the catalog.
UNION ALL SELECT 9, NULL, address, 'inherited column', name, relnamespace, attrelid,
    ARRAY[format('UPDATE pg_catalog.pg_attribute SET attislocal = false WHERE attrelid = %L::regclass AND attname = %L AND attinhcount > 0', relname, attname)], NULL, NULL
FROM col WHERE NOT attislocal AND NOT relispartition

UNION ALL SELECT 10, NULL, address, 'nullability of', name, relnamespace, attrelid,
    ARRAY[format('ALTER TABLE %s%s ALTER %I %s NOT NULL', CASE relkind WHEN 'r' THEN 'ONLY ' END, relname, attname, CASE WHEN attnotnull THEN 'SET' ELSE 'DROP' END)], NULL, NULL
FROM col WHERE relkind IN ('r', 'p')

UNION ALL SELECT 11, address, NULL, 'sequence', name, relnamespace, refobjid,
    ARRAY[format('CREATE SEQUENCE IF NOT EXISTS %s', name), format('ALTER SEQUENCE %s AS %s %s RESTART', name, type, options)], NULL, NULL
FROM seq WHERE deptype IS DISTINCT FROM 'i'

UNION ALL SELECT 11, NULL, s.address, 'column of sequence', s.name, s.relnamespace, refobjid,
    ARRAY[format('DO %L', format('BEGIN EXECUTE %L || (SELECT relowner::regrole FROM pg_catalog.pg_class WHERE oid = %L::regclass); END', 'ALTER SEQUENCE ' || s.name || ' OWNER TO ', col.relname)),
        format('ALTER SEQUENCE %s OWNED BY %s', s.name, col.name)], NULL, NULL
FROM seq s JOIN col ON attrelid = refobjid AND attnum = refobjsubid WHERE deptype = 'a'

UNION ALL SELECT 12, d.tableoid || ':' || d.oid, address, 'default of', name, relnamespace, attrelid,
    ARRAY[alter || COALESCE('SET DEFAULT ' || pg_get_expr(adbin, adrelid), 'DROP DEFAULT')], NULL, NULL
FROM col LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
WHERE generated = '' AND attidentity = '' AND (relkind IN ('r', 'p') OR d.oid IS NOT NULL)

UNION ALL SELECT 12, s.address, col.address, 'sequence', s.name, s.relnamespace, attrelid,
    ARRAY[alter || 'DROP IDENTITY IF EXISTS', alter || 'DROP DEFAULT',
        format('ALTER TABLE %s ALTER %I ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME %s %s)', col.relname, attname, s.name, options)], NULL, NULL
FROM seq s JOIN col ON attrelid = refobjid AND attnum = refobjsubid WHERE deptype = 'i'

UNION ALL SELECT 13, NULL, s.address, 'identity of', col.name, col.relnamespace, attrelid,
    ARRAY[format('ALTER TABLE %s ALTER %I SET GENERATED %s', col.relname, attname, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END)], NULL, NULL
FROM seq s JOIN col ON attrelid = refobjid AND attnum = refobjsubid WHERE deptype = 'i'

UNION ALL SELECT 13, NULL, address, property || ' of', name, relnamespace, attrelid, ARRAY[alter || 'SET ' || setting], NULL, NULL
FROM col JOIN pg_type t ON t.oid = atttypid, LATERAL (VALUES
    ('storage', 'STORAGE ' || CASE WHEN attstorage <> typstorage THEN
        CASE attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END END),
    ('compression', 'COMPRESSION ' || CASE to_jsonb(col)->>'attcompression' WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END),
    ('statistics target', 'STATISTICS ' || NULLIF(attstattarget, -1)),
    ('options', '(' || array_to_string(attoptions, ', ') || ')')) properties (property, setting)
WHERE setting IS NOT NULL

UNION ALL SELECT 14, address, NULL, CASE relkind WHEN 'v' THEN 'view' ELSE 'materialized view' END, name, relnamespace, NULL,
    ARRAY[format('CREATE %sVIEW %s%s AS%s%s', CASE relkind WHEN 'm' THEN 'MATERIALIZED ' END, name, ' WITH (' || array_to_string(reloptions, ', ') || ')',
        E'\n' || rtrim(pg_get_viewdef(oid), ';'), CASE relkind WHEN 'm' THEN E'\n  WITH NO DATA' END)],
    format('DROP %sVIEW IF EXISTS %s', CASE relkind WHEN 'm' THEN 'MATERIALIZED ' END, name), NULL
FROM rel WHERE relkind IN ('v', 'm')

UNION ALL SELECT 15, address, NULL, 'index', name, relnamespace, indrelid, ARRAY[definition], 'DROP INDEX IF EXISTS ' || name,
    replace(definition, format(' INDEX %I ON ', relname), ' INDEX ON ')
FROM idx WHERE constraint_oid IS NULL

-- A plain unique constraint has the definition of its index, so that such an index can become it.
UNION ALL SELECT 15, con.address, NULL, 'key', con.name, con.relnamespace, conrelid,
    ARRAY[format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s%s', con.relname, conname, con.definition,
        (SELECT format('; ALTER INDEX %s SET (%s)', idx.name, array_to_string(reloptions, ', ')) FROM pg_class WHERE oid = indexrelid AND reloptions IS NOT NULL AND contype <> 'x'))], removal,
    concat_ws(' ', CASE WHEN contype <> 'u' OR condeferrable OR relkind = 'p' OR conparentid <> 0 THEN con.definition END,
        replace(idx.definition, format(' INDEX %I ON ', idx.relname), ' INDEX ON '))
FROM con JOIN idx ON constraint_oid = con.oid

UNION ALL SELECT 16, NULL, concat_ws(' ', child.address, child.constraint_address, parent.address, parent.constraint_address), 'parent of index', child.name,
    child.relnamespace, child.indrelid, ARRAY[format('ALTER INDEX %s ATTACH PARTITION %s', parent.name, child.name)], NULL, NULL
FROM idx child JOIN pg_inherits ON inhrelid = child.indexrelid JOIN idx parent ON parent.indexrelid = inhparent

-- The second statement of a constraint checks the old rows.
UNION ALL SELECT 17, address, NULL, CASE contype WHEN 'c' THEN 'check' ELSE 'foreign key' END, name, relnamespace, conrelid,
    CASE WHEN convalidated AND (contype = 'c' OR relkind <> 'p')
        THEN ARRAY[format('ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID', relname, conname, definition), validation]
        ELSE ARRAY[format('ALTER TABLE %s ADD CONSTRAINT %I %s', relname, conname, definition)] END, removal, replace(definition, ' NOT VALID', '')
FROM con WHERE contype IN ('c', 'f') AND conislocal AND conparentid = 0

UNION ALL SELECT 18, NULL, concat_ws(' ', address, wholes), property || ' of', name, relnamespace, oid, ARRAY[format('ALTER TABLE %s %s', own, clause)], NULL, NULL
FROM rel, LATERAL (VALUES
    ('parameters', NULL, 'SET (' || NULLIF(concat_ws(', ', array_to_string(reloptions, ', '),
        (SELECT 'toast.' || array_to_string(t.reloptions, ', toast.') FROM pg_class t WHERE t.oid = rel.reltoastrelid)), '') || ')'),
    ('replica identity', (SELECT concat_ws(' ', address, constraint_address) FROM idx WHERE indrelid = rel.oid AND indisreplident),
        'REPLICA IDENTITY ' || CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING'
        WHEN 'i' THEN 'USING INDEX ' || (SELECT quote_ident(relname) FROM idx WHERE indrelid = rel.oid AND indisreplident) END),
    ('clustering', (SELECT concat_ws(' ', address, constraint_address) FROM idx WHERE indrelid = rel.oid AND indisclustered),
        'CLUSTER ON ' || (SELECT quote_ident(relname) FROM idx WHERE indrelid = rel.oid AND indisclustered)),
    ('row security', NULL, CASE WHEN relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END),
    ('forced row security', NULL, CASE WHEN relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END)) properties (property, wholes, clause)
WHERE relkind IN ('r', 'p') AND clause IS NOT NULL

UNION ALL SELECT 19, t.tableoid || ':' || t.oid, NULL, 'trigger', format('%I on %s', tgname, name), relnamespace, r.oid,
    ARRAY[pg_get_triggerdef(t.oid)], format('DROP TRIGGER IF EXISTS %I ON %s', tgname, name), NULL
FROM pg_trigger t JOIN rel r ON r.oid = tgrelid WHERE NOT tgisinternal AND COALESCE(to_jsonb(t)->>'tgparentid', '0') = '0'

UNION ALL SELECT 19, w.tableoid || ':' || w.oid, NULL, 'rule', format('%I on %s', rulename, name), relnamespace, r.oid,
    ARRAY[rtrim(pg_get_ruledef(w.oid), ';')], format('DROP RULE IF EXISTS %I ON %s', rulename, name), NULL
FROM pg_rewrite w JOIN rel r ON r.oid = ev_class WHERE rulename <> '_RETURN'

UNION ALL SELECT 20, NULL, actor.address, 'state of', format('%s %I on %s', kind, actor.name, r.name), relnamespace, r.oid,
    ARRAY[format('ALTER TABLE %s %s %s %I', r.name, CASE state WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE' END,
        kind, actor.name)], NULL, NULL
FROM (SELECT 'TRIGGER', tgname, tgrelid, tgenabled, tableoid || ':' || oid FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT 'RULE', rulename, ev_class, ev_enabled, tableoid || ':' || oid FROM pg_rewrite) actor (kind, name, relation, state, address)
JOIN rel r ON r.oid = relation AND relkind IN ('r', 'p')

UNION ALL SELECT 20, p.tableoid || ':' || p.oid, NULL, 'policy', format('%I on %s', polname, name), relnamespace, r.oid,
    ARRAY[format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, name, CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
        CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
        (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ' ORDER BY role::regrole::text) FROM unnest(polroles) role),
        ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')],
    format('DROP POLICY IF EXISTS %I ON %s', polname, name), NULL
FROM pg_policy p JOIN rel r ON r.oid = polrelid

UNION ALL SELECT 20, x.tableoid || ':' || x.oid, NULL, 'statistics', format('%s.%I', stxnamespace::regnamespace, stxname), stxnamespace, stxrelid,
    ARRAY[pg_get_statisticsobjdef(x.oid)], format('DROP STATISTICS IF EXISTS %s.%I', stxnamespace::regnamespace, stxname), NULL
FROM pg_statistic_ext x JOIN space ON space.oid = stxnamespace

UNION ALL SELECT 21, NULL, concat_ws(' ', classoid || ':' || objoid, (SELECT constraint_address FROM idx WHERE address = classoid || ':' || objoid)),
    'comment on', target, NULL, NULL, ARRAY[format('COMMENT ON %s IS %L', target, description)], NULL, NULL
FROM pg_description, pg_identify_object(classoid, objoid, objsubid) o, LATERAL (SELECT CASE
    WHEN o.type LIKE '% column' THEN 'COLUMN ' || o.identity
    WHEN o.type = 'domain constraint' THEN (SELECT format('CONSTRAINT %I ON DOMAIN %s', conname, contypid::regtype) FROM pg_constraint WHERE oid = objoid)
    ELSE CASE o.type WHEN 'table constraint' THEN 'CONSTRAINT' WHEN 'statistics object' THEN 'STATISTICS' WHEN 'composite type' THEN 'TYPE' ELSE upper(o.type) END
        || ' ' || o.identity END) comment (target)
WHERE objoid >= 16384 AND o.type <> 'extension'

UNION ALL SELECT 22, NULL, address, 'contents of', name, relnamespace, NULL, ARRAY['REFRESH MATERIALIZED VIEW ' || name], NULL, NULL
FROM rel WHERE relkind = 'm' AND relispopulated

-- A superuser's tables may go to anyone.
UNION ALL SELECT 23, NULL, address, 'grant', statement, namespace, NULL, ARRAY[statement], NULL, NULL FROM (
    SELECT address, relnamespace, CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END || name, relowner, relacl,
        NOT EXISTS (SELECT FROM seq WHERE seq.oid = rel.oid AND deptype IS NOT NULL)
    FROM rel WHERE relkind IN ('r', 'p', 'v', 'm', 'S')
    UNION ALL SELECT address, pronamespace, 'ROUTINE ' || name, proowner, proacl, true FROM proc
    UNION ALL SELECT address, typnamespace, 'TYPE ' || name, typowner, NULL, true FROM typ
    UNION ALL SELECT address, n.oid, format('SCHEMA %I', n.nspname), nspowner, nspacl, true FROM pg_namespace n JOIN space USING (oid)
) held (address, namespace, target, owner, acl, ownable), LATERAL (
    SELECT format('ALTER %s OWNER TO %s', target, owner::regrole) FROM pg_roles WHERE oid = owner AND NOT rolsuper AND rolname !~ '^pg_' AND ownable
    UNION ALL SELECT format('GRANT %s ON %s TO %s', string_agg(privilege_type, ', ' ORDER BY privilege_type), target,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM aclexplode(acl) WHERE grantee <> owner AND grantee <> (SELECT oid FROM pg_roles WHERE rolname = current_user) AND (grantee <> 0 OR target LIKE 'TABLE %')
    GROUP BY grantee) granted (statement)

UNION ALL SELECT 23, NULL, address, 'grant', statement, namespace, NULL, ARRAY[statement], NULL, NULL FROM (
    SELECT address, relnamespace, format('GRANT %s (%I) ON TABLE %s TO ', privilege_type, attname, relname), grantee FROM col, aclexplode(attacl)
    UNION ALL SELECT COALESCE(space.address, (SELECT min(address) FROM space)), space.oid,
        format('ALTER DEFAULT PRIVILEGES FOR ROLE %s%s GRANT %s ON %s TO ', defaclrole::regrole, ' IN SCHEMA ' || quote_ident(nspname), privilege_type,
            CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'ROUTINES' WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END), grantee
    FROM pg_default_acl LEFT JOIN space ON space.oid = defaclnamespace, aclexplode(defaclacl) WHERE grantee <> defaclrole
) partial (address, namespace, opening, grantee), concat(opening, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) statement

UNION ALL SELECT 24, classid || ':' || objid, NULL, o.type, o.identity, namespace, NULL, NULL, NULL, 'any' FROM (
    SELECT tableoid, oid, oprnamespace FROM pg_operator UNION ALL SELECT tableoid, oid, opcnamespace FROM pg_opclass
    UNION ALL SELECT tableoid, oid, cfgnamespace FROM pg_ts_config UNION ALL SELECT tableoid, oid, dictnamespace FROM pg_ts_dict
    UNION ALL SELECT tableoid, oid, relnamespace FROM pg_class WHERE relkind = 'f'
    UNION ALL SELECT tableoid, oid, NULL FROM pg_cast UNION ALL SELECT tableoid, oid, NULL FROM pg_event_trigger
    UNION ALL SELECT tableoid, oid, NULL FROM pg_foreign_server
) rare (classid, objid, namespace), pg_identify_object(classid, objid, 0) o
WHERE objid >= 16384 AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = rare.classid AND d.objid = rare.objid AND deptype IN ('e', 'i'))

-- Only the name of a setting is ever shown, since its value may be a secret.
UNION ALL SELECT 24, format('setting:%s:%s', setrole, split_part(setting, '=', 1)), NULL, 'setting',
    split_part(setting, '=', 1) || CASE setrole WHEN 0 THEN ' of the database' ELSE format(' of the role %s in the database', setrole::regrole) END,
    NULL, NULL, NULL, NULL, setting
FROM pg_db_role_setting, unnest(setconfig) setting WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())

UNION ALL SELECT 24, 'large objects', NULL, 'large objects', 'of the database', NULL, NULL, NULL, NULL, 'any'
WHERE EXISTS (SELECT FROM pg_largeobject_metadata m WHERE COALESCE(obj_description(m.oid, 'pg_largeobject'), '') NOT LIKE '%millrace%')
)
SELECT address, wholes, kind, name, n.nspname, root_space.nspname, root.relname, to_json(statements), removal, definition
FROM object LEFT JOIN pg_namespace n ON n.oid = namespace
LEFT JOIN pg_class root ON root.oid = COALESCE(pg_partition_root(relation), relation) AND root.relkind IN ('r', 'p')
LEFT JOIN pg_namespace root_space ON root_space.oid = root.relnamespace
ORDER BY stage, relation, name
