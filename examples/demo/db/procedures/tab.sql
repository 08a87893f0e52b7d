-- name: hash_of :opt
-- params: id i64
-- returns: x i64, y bytes
-- merge: id = x
SELECT x, y FROM tab WHERE x IN (:id);

-- name: last_row :one
-- returns: x i64
SELECT coalesce(max(x), 0) AS x FROM tab;

-- name: insert_hashes :count
-- params: first i64, hashes bytes
-- `hashes` holds 20 bytes for each row, from the row `first` on.
WITH RECURSIVE place (n) AS (
    SELECT 0
    UNION ALL
    SELECT n + 1 FROM place WHERE 20 * (n + 1) < length(:hashes)
)
INSERT INTO tab (x, y)
SELECT :first + n, substr(:hashes, 20 * n + 1, 20) FROM place;
