-- y is the SHA-1 of x written in decimal.
CREATE TABLE tab (
    x INTEGER PRIMARY KEY,
    y BLOB NOT NULL
) STRICT;
