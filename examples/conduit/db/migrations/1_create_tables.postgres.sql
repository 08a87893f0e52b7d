CREATE TABLE users (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- So that `lower` changes the same letters as SQLite's.
    username text COLLATE "C" NOT NULL,
    bio text,
    image text,
    email text NOT NULL UNIQUE,
    password_hash text NOT NULL,
    password_version bigint NOT NULL DEFAULT 1,
    -- The token that last changed the password.
    password_set_by uuid
);
CREATE INDEX users_by_name ON users (username);
CREATE UNIQUE INDEX users_username_key ON users (lower(username));

CREATE TABLE follows (
    follower_id bigint NOT NULL REFERENCES users,
    followed_id bigint NOT NULL REFERENCES users,
    PRIMARY KEY (follower_id, followed_id)
);

CREATE TABLE articles (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    author_id bigint NOT NULL REFERENCES users,
    slug text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    title text NOT NULL,
    description text NOT NULL,
    body text NOT NULL
);
CREATE INDEX articles_by_author ON articles (author_id, id);

CREATE TABLE tags (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    article_id bigint NOT NULL REFERENCES articles ON DELETE CASCADE,
    name text NOT NULL,
    UNIQUE (article_id, name)
);
CREATE INDEX tags_by_name ON tags (name, article_id);

CREATE TABLE favorites (
    article_id bigint NOT NULL REFERENCES articles ON DELETE CASCADE,
    user_id bigint NOT NULL REFERENCES users,
    PRIMARY KEY (article_id, user_id)
);
CREATE INDEX favorites_by_user ON favorites (user_id, article_id);

CREATE TABLE comments (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    article_id bigint NOT NULL REFERENCES articles ON DELETE CASCADE,
    author_id bigint NOT NULL REFERENCES users,
    created_at timestamptz NOT NULL,
    body text NOT NULL
);
CREATE INDEX comments_by_article ON comments (article_id, id);

-- What anyone may know of an article. The engines' JSON differs only here, so they share all procedures.
CREATE VIEW public_articles AS
SELECT a.*, u.username, u.bio, u.image,
    (SELECT coalesce(json_agg(name ORDER BY t.id), '[]') FROM tags t WHERE article_id = a.id) AS tags,
    (SELECT count(*) FROM favorites WHERE article_id = a.id) AS favorites
FROM articles a JOIN users u ON u.id = a.author_id;
