CREATE TABLE tab (x INTEGER PRIMARY KEY, y BLOB NOT NULL);
INSERT INTO tab VALUES (1, x'01'), (2, x'02'), (3, x'02'), (4, x''), (5, 'not bytes');

CREATE TABLE part (id INTEGER PRIMARY KEY, x INTEGER NOT NULL REFERENCES tab, kind TEXT);
INSERT INTO part (x, kind) VALUES (1, 'a'), (2, 'a'), (2, 'b'), (2, 'a'), (3, NULL), (3, x'00');

CREATE TABLE note (id INTEGER PRIMARY KEY, body TEXT NOT NULL CHECK (body <> ''));
