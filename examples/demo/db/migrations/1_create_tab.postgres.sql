CREATE TABLE tab (
    x bigint PRIMARY KEY,
    y bytea NOT NULL
);
