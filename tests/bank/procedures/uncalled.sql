-- name: uncalled :one
-- returns: n i64
SELECT count(*) AS n FROM accounts;
