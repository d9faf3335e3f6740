-- What a server says of a result. Whatever it does not say is null.
ALTER TABLE raw_scorers ADD COLUMN endpoint VARCHAR;

ALTER TABLE raw_results ALTER n_tokens DROP NOT NULL;
ALTER TABLE raw_results ALTER has_unknown DROP NOT NULL;
ALTER TABLE raw_results ALTER has_special DROP NOT NULL;
ALTER TABLE raw_results ADD COLUMN chosen BOOLEAN; -- whether the reply in `text` names this option
ALTER TABLE raw_results ADD COLUMN served_model VARCHAR;
ALTER TABLE raw_results ADD COLUMN system_fingerprint VARCHAR;
ALTER TABLE raw_results ADD COLUMN prompt_tokens INTEGER; -- Options that share a call have its usage on one of them.
ALTER TABLE raw_results ADD COLUMN completion_tokens INTEGER;

-- A served token has a spelling and no id. Its log-probabilities stand as logits with a normaliser of 0.
ALTER TABLE raw_tokens ALTER token_id DROP NOT NULL;
ALTER TABLE raw_tokens ALTER char_start DROP NOT NULL;
ALTER TABLE raw_tokens ALTER char_end DROP NOT NULL;
ALTER TABLE raw_tokens ADD COLUMN spelling VARCHAR;
ALTER TABLE raw_tokens ADD COLUMN top_spellings VARCHAR[];
