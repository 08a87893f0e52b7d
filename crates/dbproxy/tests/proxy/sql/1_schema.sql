CREATE TABLE tab (x INTEGER PRIMARY KEY, y BLOB, u TEXT);
INSERT INTO tab (x, y) VALUES (1, x'01'), (2, x'02'), (3, x'02'), (4, x''), (5, 'not bytes');
CREATE TABLE part (id INTEGER PRIMARY KEY, x INTEGER NOT NULL REFERENCES tab, kind TEXT, size INTEGER);
CREATE TABLE note (id INTEGER PRIMARY KEY, body TEXT NOT NULL, CONSTRAINT has_body CHECK (body <> ''));
CREATE TABLE later (x INTEGER REFERENCES tab DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE sample (
    id INTEGER PRIMARY KEY, v_i32 INTEGER, v_i64 INTEGER, v_f64 REAL, v_bool INTEGER, v_text TEXT,
    v_bytes BLOB, v_timestamp TEXT, v_date TEXT, v_uuid TEXT, v_decimal TEXT, v_json TEXT
);
