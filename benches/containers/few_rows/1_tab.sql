-- The null service's table for a smoke run, which has no time to fill a million rows.
CREATE TABLE tab (x INTEGER PRIMARY KEY, y BLOB NOT NULL) STRICT;

INSERT INTO tab (x, y)
WITH RECURSIVE up (x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM up WHERE x < 1000)
SELECT x, randomblob(20) FROM up;
