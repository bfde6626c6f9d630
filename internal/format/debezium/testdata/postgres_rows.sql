INSERT INTO loose (id) VALUES (:base + 4);
INSERT INTO defaults (id) VALUES (:base + 1), (:base + 2);
INSERT INTO odd_key VALUES (:base + 1, 'a', 'ok', '01:02:03', 1.5, 'x'), (:base + 2, 'b', 'so, so', '00:00', 0, 'y');
INSERT INTO by_index VALUES (:base + 1, 'x'), (:base + 2, 'y');
INSERT INTO no_key VALUES (:base + 1, 'x'), (:base + 2, NULL);
INSERT INTO toasted SELECT :base + n, 0, long, long::bytea, to_jsonb(long), long::xml, ARRAY[long], array_fill(n, ARRAY[1000]),
  array_fill(md5(long)::uuid, ARRAY[300]), hstore('k', long) FROM generate_series(1, 2) n, repeat(md5(n::text), 100) long;
