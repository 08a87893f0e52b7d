-- name: padded :opt
-- params: id i64, size i64
-- returns: x i64, padding bytes
-- merge: id = x
SELECT x, REPEAT(x'00', :size * x) AS padding FROM tab WHERE x IN (:id);

-- name: note_padded :one
-- params: size i64
-- returns: padding bytes
INSERT INTO note (body) VALUES ('padded') RETURNING REPEAT(x'00', :size) AS padding;

-- name: endless_for_two :opt
-- params: id i64
-- returns: x i64
-- merge: id = x
SELECT x, SLEEP(CASE x WHEN 2 THEN 600 ELSE 0 END)
FROM tab WHERE x IN (:id);

-- name: note_endlessly :count
INSERT INTO note (body) VALUES (SLEEP(600));

-- name: numbers :many
-- returns: i i64
SELECT seq AS i FROM seq_1_to_1000000000000;
