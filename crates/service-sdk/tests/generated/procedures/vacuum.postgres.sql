-- name: only_on_postgres :count
-- params: keys text[]
DELETE FROM t WHERE extra ? 'old' AND key IN (:keys);
