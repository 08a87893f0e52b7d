-- name: insert_hashes :count
-- params: first i64, hashes bytes
-- Recursion stops at 1,000 rows here, so this counts to 10,000 in two digits.
INSERT INTO tab (x, y)
WITH RECURSIVE digit (d) AS (SELECT 0 UNION ALL SELECT d + 1 FROM digit WHERE d < 99),
place (n) AS (SELECT 100 * high.d + low.d FROM digit AS high, digit AS low)
SELECT :first + n, substr(:hashes, 20 * n + 1, 20) FROM place WHERE 20 * n < length(:hashes) ORDER BY n;
