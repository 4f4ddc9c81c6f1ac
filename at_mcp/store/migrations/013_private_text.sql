-- The words of a direct message, kept apart from `text` so that nothing shows them by accident.
ALTER TABLE activity ADD COLUMN private_text TEXT;
