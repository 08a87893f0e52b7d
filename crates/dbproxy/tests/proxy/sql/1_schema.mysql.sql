CREATE TABLE tab (x BIGINT PRIMARY KEY, y VARBINARY(20), u UUID);
INSERT INTO tab (x, y) VALUES (1, x'01'), (2, x'02'), (3, x'02'), (4, ''), (5, NULL);
CREATE TABLE part (
    id BIGINT AUTO_INCREMENT PRIMARY KEY, x BIGINT NOT NULL, kind TEXT, size BIGINT,
    FOREIGN KEY (x) REFERENCES tab (x)
);
CREATE TABLE note (
    id BIGINT AUTO_INCREMENT PRIMARY KEY, body LONGTEXT NOT NULL, CONSTRAINT has_body CHECK (body <> '')
);
CREATE TABLE later (x BIGINT, FOREIGN KEY (x) REFERENCES tab (x));
CREATE TABLE sample (
    id BIGINT PRIMARY KEY, v_i32 INT, v_i64 BIGINT, v_f64 DOUBLE, v_bool BOOL, v_text TEXT,
    v_bytes BLOB, v_timestamp DATETIME(6), v_date DATE, v_uuid UUID, v_decimal DECIMAL(10, 2),
    v_json JSON
);
