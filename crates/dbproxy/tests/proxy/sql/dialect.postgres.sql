-- name: padded :opt
-- params: id i64, size i64
-- returns: x i64, padding bytes
-- merge: id = x
SELECT x, decode(repeat('00', (:size * x)::int), 'hex') AS padding FROM tab WHERE x IN (:id);

-- name: note_padded :one
-- params: size i64
-- returns: padding bytes
INSERT INTO note (body) VALUES ('padded') RETURNING decode(repeat('00', :size::int), 'hex') AS padding;

-- name: endless_for_two :opt
-- params: id i64
-- returns: x i64
-- merge: id = x
SELECT x, pg_sleep(CASE x WHEN 2 THEN 600 ELSE 0 END)
FROM tab WHERE x IN (:id);

-- name: note_endlessly :count
INSERT INTO note (body) SELECT 'slept' FROM pg_sleep(600);

-- name: numbers :many
-- returns: i i64
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n;
