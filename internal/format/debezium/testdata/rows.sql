INSERT INTO numbers VALUES
  (@base + 1, -128, 0, 0, -32768, 0, -8388608, 0, -2147483648, 0, -9223372036854775808, 0, -3.4e38, -9999.999, -1.7976931348623157e308, -1.5,
    -9999999999, -1.28, -99999999999999999999999999999999999.999999999999999999999999999999, 0, 0, 0, 0),
  (@base + 2, 127, 255, 1, 32767, 65535, 8388607, 16777215, 2147483647, 4294967295, 9223372036854775807, 9223372036854775807, 0.1, 1.1, 0.1, 12345678.1234,
    128, 99999999.99, 0.000000000000000000000000000001, 1, 127, 0x102, 0xFFFFFFFFFFFFFFFF),
  (@base + 3, 0, 1, 7, 0, 1, 0, 1, 0, 1, 0, 18446744073709551615, 1e-30, 0, 1e7, 0, 0, -1.29, 0, 1, 1, 1, 0x0102030405060708),
  (@base + 4, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 9223372036854775808, 100, 3, 0.00099, 1, 127, 0, 1.5, 0, 64, 0xFFF, 1);
INSERT INTO times VALUES
  (@base + 1, 2024, '2024-02-29', '12:34:56', '00:00:00.001', '23:59:59.999999', '2024-02-29 12:34:56', '2024-02-29 12:34:56.789',
    '2024-02-29 12:34:56.7891', '2024-02-29 12:34:56.000001', '2024-02-29 12:34:56', '2024-02-29 12:34:56.5', '2024-02-29 12:34:56.000100'),
  (@base + 2, 1901, '1000-01-01', '-838:59:59', '-00:00:00.5', '-01:02:03.000004', '1000-01-01 00:00:00', '1969-12-31 23:59:59.999',
    '1582-10-10 00:00:00.0001', '1969-12-31 23:59:59.999999', '1970-01-01 08:00:01', '1970-01-01 08:00:01', '1970-01-01 08:00:01'),
  (@base + 3, 2155, '9999-12-31', '838:59:59', '24:00:00', '00:00:00', '9999-12-31 23:59:59', '9999-12-31 23:59:59.999',
    '1970-01-01 00:00:00', '9999-12-31 23:59:59.999999', '2038-01-19 11:14:07', '2038-01-19 11:14:07.99', '2038-01-19 11:14:07.999999'),
  (@base + 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO times (id, day, dt0, dt6) VALUES
  (@base + 5, '2024-00-00', '2024-05-00 01:02:03', '0000-01-01 00:00:00'),
  (@base + 6, '0001-01-01', '0069-12-31 01:02:03', '0099-01-01 00:00:00'),
  (@base + 7, '0100-01-01', '0070-01-01 00:00:00', '0999-01-01 00:00:00');
INSERT INTO texts (id, c, vc, latin, chinese, tt, tx, mt, lt, bin, vb, tb, bl, mb, lb, e, s, j, `odd "name"`) VALUES
  (@base + 1, 'pad  ', 'quote " slash \\ / tab \t nul \0 😀 <&> ', 'café €', '汉字', 'a', 'line\nbreak', 'c', REPEAT('long ', 3000),
    'a', 0x00FF80, 0xFB, 0xFFFE, 'abc', REPEAT(0xF0, 9000), 'it''s', 'x,z z', '{"b": [1, 2.5, "a, b: \\" é\\n"], "aa": {"n": null, "t": true}}', 1),
  (@base + 2, '', '', '', '', '', '', '', '', '', '', '', '', '', '', 'no such', '', 'null', 0),
  (@base + 3, 'x', 'null', 'x', 'x', 'x', 'x', 'x', 'x', 0xFFFFFFFF, 'x', 'x', 'x', 'x', 'x', 'größer', 'y',
    '[18446744073709551615, -9223372036854775808, 1.0, [], {}, ""]', 0),
  (@base + 4, 'x', 'x', 'x', 'x', 'x', 'x', 'x', 'x', 'x', 'x', 'x', 'x', 'x', 'x', 'a,b', 'x,y,z z', '"text"', 0);
INSERT INTO shapes VALUES
  (@base + 1, ST_GeomFromText('POINT(10 20)', 4326), POINT(1.5, -2), ST_GeomFromText('LINESTRING(0 0, 1 1)', 3857),
    ST_GeomFromText('POLYGON((0 0, 1 0, 1 1, 0 0))'), ST_GeomFromText('MULTIPOINT(0 0, 1 1)'), ST_GeomFromText('MULTILINESTRING((0 0, 1 1))'),
    ST_GeomFromText('MULTIPOLYGON(((0 0, 1 0, 1 1, 0 0)))'), ST_GeomFromText('GEOMETRYCOLLECTION EMPTY'));
INSERT INTO shapes (id, p) VALUES (@base + 2, ST_GeomFromText('POINT(10 20)', 4326));
INSERT INTO required VALUES
  (@base + 1, 2000, '2020-01-02', '2020-01-02 03:04:05', '2020-01-02 03:04:05.6', '2020-01-02 03:04:05', '2020-01-02 03:04:05',
    '2020-01-02', '2020-01-02 03:04:05', 'b', '{}', POINT(0, 0)),
  (@base + 2, 0, 0, 0, 0, 0, 0, 0, 0, 'no such', 'null', POINT(1e-9, 1e21));
INSERT INTO defaults (id) VALUES (@base + 1);
INSERT INTO defaults VALUES (@base + 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0,
  NULL, 0, 0, 0, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO defaults (id, day, dt, ts) VALUES (@base + 3, 0, 0, 0);
INSERT INTO `two-part key` VALUES (1, @base + 1, 'é"', '2020-01-02', 1.5, 0xFF01);
INSERT INTO unique_key VALUES (@base + 1, 1);
INSERT INTO no_key VALUES (@base + 1, 1), (@base + 1, 1);
INSERT INTO numbers (id) VALUES (@base + 9);
INSERT INTO times (id) VALUES (@base + 9);
INSERT INTO texts (id) VALUES (@base + 9);
