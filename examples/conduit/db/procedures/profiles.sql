-- name: viewer :opt
-- returns: username text
-- identity: optional
SELECT username FROM users WHERE id = :current_user;

-- name: profile :opt
-- params: username text
-- returns: username text, bio text?, image text?, following bool
-- identity: optional
SELECT username, bio, image,
    EXISTS (SELECT 1 FROM follows WHERE follower_id = :current_user AND followed_id = u.id) AS following
FROM users u WHERE username = :username;

-- name: follow :count
-- params: username text
INSERT INTO follows (follower_id, followed_id)
SELECT me.id, them.id FROM users me, users them WHERE me.id = :current_user AND them.username = :username
ON CONFLICT DO NOTHING;

-- name: unfollow :count
-- params: username text
DELETE FROM follows
WHERE follower_id = :current_user AND followed_id = (SELECT id FROM users WHERE username = :username);
