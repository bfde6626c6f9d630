CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'ok', 'so, so');
CREATE DOMAIN positive AS integer CHECK (VALUE >= 0);

CREATE TABLE defaults (
  id integer PRIMARY KEY, serial serial, b boolean DEFAULT true, n integer NOT NULL DEFAULT -5, big bigint DEFAULT 7, f float8 DEFAULT 1.5,
  d numeric(6,2) DEFAULT 1.5, v numeric DEFAULT 1.5, c character(4) DEFAULT 'ab', t text NOT NULL DEFAULT 'new', m mood DEFAULT 'ok',
  day date DEFAULT '2001-02-03', clock time(3) DEFAULT '04:05:06', at timestamp DEFAULT '2001-02-03 04:05:06',
  zoned timestamptz DEFAULT '2001-02-03 04:05:06+00', took interval DEFAULT '01:00', doc jsonb DEFAULT '{"a": 1}',
  u uuid DEFAULT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', bits bit(3) DEFAULT '101', bytes bytea DEFAULT '\x01', tags text[] DEFAULT '{a}',
  p positive DEFAULT 3, address inet DEFAULT '::1', price money DEFAULT '1.50'
);
CREATE TABLE odd_key (id integer, c character(4), m mood, clock time(0), d numeric(4,1), note text, PRIMARY KEY (id, c, m, clock, d));
CREATE TABLE by_index (id integer NOT NULL, note text NOT NULL);
CREATE UNIQUE INDEX by_index_id ON by_index (id);
ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_id;
CREATE TABLE no_key (id integer, note character(6));
ALTER TABLE no_key REPLICA IDENTITY FULL;

CREATE TABLE toasted (id integer PRIMARY KEY, n integer, t text, b bytea, doc jsonb, x xml, tags text[], numbers integer[], ids uuid[], pairs hstore);
ALTER TABLE toasted ALTER t SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL, ALTER x SET STORAGE EXTERNAL,
  ALTER tags SET STORAGE EXTERNAL, ALTER numbers SET STORAGE EXTERNAL, ALTER ids SET STORAGE EXTERNAL, ALTER pairs SET STORAGE EXTERNAL;
