-- name: padded :opt
-- params: id i64, size i64
-- returns: x i64, padding bytes
-- merge: id = x
SELECT x, zeroblob(:size * x) AS padding FROM tab WHERE x IN (:id);

-- name: note_padded :one
-- params: size i64
-- returns: padding bytes
INSERT INTO note (body) VALUES ('padded') RETURNING zeroblob(:size) AS padding;

-- name: endless_for_two :opt
-- params: id i64
-- returns: x i64
-- merge: id = x
SELECT x, (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n WHERE x = 2) SELECT sum(i) FROM n)
FROM tab WHERE x IN (:id);

-- name: note_endlessly :count
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n)
INSERT INTO note (body) SELECT sum(i) FROM n;

-- name: numbers :many
-- returns: i i64
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n;
