-- name: quick :one
-- params: n i64
-- returns: n i64
SELECT n FROM numbers WHERE n = :n;

-- name: slow :one
-- returns: pairs i64
-- It keeps a core busy with a million pairs, and no index helps.
SELECT count(*) AS pairs FROM numbers a, numbers b WHERE (a.n * b.n + a.n) % 7 = (a.n + b.n) % 5;
