-- name: square :opt
-- params: id i64
-- returns: n i64, square i64
-- merge: id = n
SELECT n, square FROM numbers WHERE n IN (:id);

-- name: pairs :one
-- params: most i64
-- returns: pairs i64
SELECT count(*) AS pairs FROM numbers a, numbers b
WHERE a.n <= :most AND (a.n * b.n + a.n) % 7 = (a.n + b.n) % 5;
