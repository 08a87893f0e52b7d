CREATE TABLE tab (x bigint PRIMARY KEY, y bytea, u uuid);
INSERT INTO tab (x, y) VALUES (1, '\x01'), (2, '\x02'), (3, '\x02'), (4, ''), (5, NULL);
CREATE TABLE part (id bigserial PRIMARY KEY, x bigint NOT NULL REFERENCES tab, kind text, size bigint);
CREATE TABLE note (id bigserial PRIMARY KEY, body text NOT NULL, CONSTRAINT has_body CHECK (body <> ''));
CREATE TABLE later (x bigint REFERENCES tab DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE sample (
    id bigint PRIMARY KEY, v_i32 int, v_i64 bigint, v_f64 float8, v_bool bool, v_text text,
    v_bytes bytea, v_timestamp timestamptz, v_date date, v_uuid uuid, v_decimal numeric(10, 2),
    v_json jsonb
);
