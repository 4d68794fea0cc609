-- Texts are escaped, and keys found, as columns.rs says. The collation "C" orders them by their bytes.
CREATE TABLE combined_mcp_entries (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    value_bytes bigint NOT NULL,
    space_digest bytea NOT NULL,
    key_start text COLLATE "C" NOT NULL,
    key_digest bytea NOT NULL,
    space text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    value text COLLATE "C" NOT NULL,
    words tsvector NOT NULL,
    UNIQUE (space_digest, key_start, key_digest)
);
-- Uncompressed, the start of a long value is read without the rest.
ALTER TABLE combined_mcp_entries ALTER value SET STORAGE EXTERNAL;
-- Every search reads the whole pending list, so it is kept short.
CREATE INDEX combined_mcp_words ON combined_mcp_entries USING gin (words)
    WITH (gin_pending_list_limit = 512);
CREATE INDEX combined_mcp_long_entries ON combined_mcp_entries (space_digest, key_start)
    WHERE value_bytes > 262144;

-- A plugin's bytes are the sum of its rows. With one row, each write would wait for the last to commit.
CREATE TABLE combined_mcp_usage (
    plugin text COLLATE "C",
    shard integer,
    bytes bigint NOT NULL,
    PRIMARY KEY (plugin, shard)
);

CREATE FUNCTION combined_mcp_total(of_plugin text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(sum(bytes), 0) FROM combined_mcp_usage WHERE plugin = of_plugin);
END $$;

CREATE FUNCTION combined_mcp_account(of_plugin text, grown bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO combined_mcp_usage AS usage VALUES (of_plugin, pg_backend_pid() % 64, grown)
        ON CONFLICT (plugin, shard) DO UPDATE SET bytes = usage.bytes + grown;
END $$;

-- Names the advisory lock that every writer holds until it commits, beside the others or alone.
CREATE FUNCTION combined_mcp_writers() RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 'combined_mcp_entries'::regclass::oid::bigint + (1668113264::bigint << 32)
$$;

-- Sets one key, or deletes it if new_value is null, in one round trip.
CREATE FUNCTION combined_mcp_edit(
    of_plugin text, quota bigint, in_space text, in_space_digest bytea, other_space_digest bytea,
    the_key text, the_key_start text, the_key_digest bytea, key_bytes bigint,
    new_value text, new_value_bytes bigint, new_words text,
    OUT existed boolean, OUT is_in_other boolean, OUT grown bigint, OUT total bigint
) LANGUAGE plpgsql AS $$
DECLARE
    old_id bigint;
    old_value_bytes bigint;
BEGIN
    -- Writers do not see each other's bytes, so one goes alone unless a thousand like it would fit.
    total := combined_mcp_total(of_plugin);
    IF total + 1000 * (key_bytes + new_value_bytes) <= quota OR new_value IS NULL THEN
        -- A key that does not exist yet has no row to lock.
        PERFORM pg_advisory_xact_lock_shared(combined_mcp_writers()),
                pg_advisory_xact_lock(hashtextextended(of_plugin || the_key, 0));
    ELSE
        PERFORM pg_advisory_xact_lock(combined_mcp_writers());
        total := combined_mcp_total(of_plugin);
    END IF;
    SELECT id, value_bytes INTO old_id, old_value_bytes FROM combined_mcp_entries
        WHERE space_digest = in_space_digest AND key_start = the_key_start AND key_digest = the_key_digest;
    existed := FOUND;

    IF new_value IS NULL THEN
        DELETE FROM combined_mcp_entries WHERE id = old_id;
        grown := CASE WHEN existed THEN -(key_bytes + old_value_bytes) ELSE 0 END;
    ELSIF existed THEN
        UPDATE combined_mcp_entries
            SET value = new_value, value_bytes = new_value_bytes, words = new_words::tsvector
            WHERE id = old_id;
        grown := new_value_bytes - old_value_bytes;
    ELSE
        INSERT INTO combined_mcp_entries (value_bytes, space_digest, key_start, key_digest, space, key, value, words)
            VALUES (new_value_bytes, in_space_digest, the_key_start, the_key_digest, in_space, the_key,
                    new_value, new_words::tsvector);
        grown := key_bytes + new_value_bytes;
    END IF;

    is_in_other := EXISTS (
        SELECT FROM combined_mcp_entries
        WHERE space_digest = other_space_digest AND key_start = the_key_start AND key_digest = the_key_digest
    );
    IF grown <> 0 THEN
        PERFORM combined_mcp_account(of_plugin, grown);
    END IF;
    total := total + grown;
END $$;
