-- name: insert_hashes :count
-- params: first i64, hashes bytes
INSERT INTO tab (x, y)
SELECT :first + n, substr(:hashes, 20 * n + 1, 20)
FROM generate_series(0, length(:hashes) / 20 - 1) AS n;
