-- name: hash_of :opt
-- params: id i64
-- returns: x i64, y bytes
-- merge: id = x
SELECT y, x FROM tab WHERE x IN (:id);

-- name: with_hash :one
-- params: hash bytes
-- returns: x i64, y bytes
-- merge: hash = y
SELECT * FROM tab WHERE y IN (:hash);

-- name: parts :many
-- params: kind text?, id i64
-- returns: id i64, owner i64, kind text?
-- merge: id = owner
SELECT p.id, p.x AS owner, kind FROM part p JOIN tab t ON t.x = p.x
WHERE (:kind IS NULL OR kind = :kind) AND p.x IN (:id) AND :kind IS NOT 'none'
ORDER BY p.id DESC;

-- name: padded :opt
-- params: id i64, size i64
-- returns: x i64, padding bytes
-- merge: id = x
SELECT x, zeroblob(:size * x) AS padding FROM tab WHERE x IN (:id);

-- name: endless_for_two :opt
-- params: id i64
-- returns: x i64
-- merge: id = x
SELECT x FROM tab WHERE x IN (:id)
AND (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n WHERE x = 2) SELECT sum(i) FROM n);

-- name: echo :one
-- params: i i64, f f64, b bool, t text?, y bytes?
-- returns: i i64, f f64, b bool, t text?, y bytes?
SELECT :i AS i, :f AS f, :b AS b, :t AS t, :y AS y;

-- name: convert :one
-- params: f i64?, b i64
-- returns: f f64, b bool
SELECT :f AS f, :b AS b;

-- name: numbers :many
-- returns: i i64
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n;

-- name: fill :count
-- params: first i64, hashes bytes
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < length(:hashes) / 20)
INSERT INTO tab SELECT :first + i, substr(:hashes, 1 + 20 * i, 20) FROM n;

-- name: add_part :count
-- params: id i64
INSERT INTO part (x) VALUES (:id);

-- name: note :count
-- params: body text
INSERT INTO note (body) VALUES (:body);

-- name: note_padded :one
-- params: size i64
-- returns: padding bytes
INSERT INTO note (body) VALUES ('padded') RETURNING zeroblob(:size) AS padding;

-- name: note_endlessly :count
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n)
INSERT INTO note (body) SELECT sum(i) FROM n;

-- name: notes :many
-- returns: body text
SELECT body FROM note ORDER BY id;
