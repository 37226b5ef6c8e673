-- What LIST says of the file, to the minute. While it says the same, nothing more need be asked.
ALTER TABLE seen_file ADD listed text;

-- Nothing reads this table but the first release, which may run beside this one in an upgrade.
DELETE FROM seen_message;
