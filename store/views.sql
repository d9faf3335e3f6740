CREATE OR REPLACE {temporary} VIEW named_requests {options} AS
SELECT named_runs.run, named_runs.model, named_runs.scorer, raw_requests.*,
    raw_results.* EXCLUDE (scorer, input),
    (run_number << 44) + request_id AS place -- sorts as run, model and request_id do, in a quarter of the time
FROM (SELECT *, row_number() OVER (ORDER BY run, model) AS run_number FROM named_runs) AS named_runs
JOIN raw_requests USING (design)
-- The scorers are few. Joining by their hashes spares a copy of the key's text for each request.
LEFT JOIN raw_results ON hash(raw_results.scorer) = hash(named_runs.scorer) AND raw_results.input = raw_requests.input;

CREATE OR REPLACE {temporary} VIEW named_tokens {options} AS
SELECT run, model, item, trial_id, request_id, factors, word_start_logprob, vocabulary, raw_tokens.*
FROM named_requests
JOIN raw_scorers USING (scorer)
JOIN raw_tokens USING (result_id);

CREATE OR REPLACE {temporary} VIEW requests {options} AS
SELECT run, model, item, trial_id, request_id, context, continuation, messages,
    result_id IS NOT NULL AS stored, factors {factors}
FROM named_requests;

CREATE OR REPLACE {temporary} VIEW scores {options} AS
SELECT run, model, item, trial_id, request_id, context, continuation, logprob, n_tokens, n_bytes, n_cut,
    merged_join, has_unknown, has_special, messages, factors {factors}
FROM named_requests
WHERE result_id IS NOT NULL AND decoding IS NULL AND value IS NULL
ORDER BY named_requests.place;

CREATE OR REPLACE {temporary} VIEW generations {options} AS
SELECT run, model, item, trial_id, request_id, coalesce(asked.sample, 0) AS sample, context AS prompt, text, thinking,
    finish_reason, logprob, n_tokens, n_cut, messages, asked.max_new_tokens, asked.temperature, asked.top_k,
    asked.top_p, asked.typical_p, asked.eta, asked.min_p, asked.beams, asked.length_penalty, asked.penalty_alpha,
    asked.look_back, asked.stop, asked.seed, factors {generation_factors}
FROM (
    SELECT *, json_transform(decoding, '{{
        "sample": "BIGINT", "max_new_tokens": "INTEGER", "temperature": "DOUBLE", "top_k": "INTEGER", "top_p": "DOUBLE",
        "typical_p": "DOUBLE", "eta": "DOUBLE", "min_p": "DOUBLE", "beams": "INTEGER", "length_penalty": "DOUBLE",
        "penalty_alpha": "DOUBLE", "look_back": "DOUBLE", "stop": ["VARCHAR"], "seed": "BIGINT"
    }}') AS asked
    FROM named_requests
    WHERE result_id IS NOT NULL AND decoding IS NOT NULL
)
ORDER BY run, model, request_id;

CREATE OR REPLACE {temporary} VIEW measures {options} AS
SELECT run, model, item, trial_id, request_id, context AS prompt, text, value, factors {measure_factors}
FROM named_requests
WHERE value IS NOT NULL
ORDER BY run, model, request_id;

CREATE OR REPLACE {temporary} VIEW steps {options} AS
SELECT run, model, step, step_model, item, trial_id, context, continuation, logprob, n_tokens, value, text,
    chosen, factors
FROM named_steps JOIN raw_requests USING (design) JOIN raw_results USING (scorer, input)
ORDER BY run, model, step, request_id;

CREATE OR REPLACE {temporary} VIEW replies {options} AS
SELECT run, model, item, trial_id, request_id, continuation, text, chosen, finish_reason, served_model,
    system_fingerprint, prompt_tokens, completion_tokens, factors
FROM named_requests SEMI JOIN (FROM raw_scorers WHERE endpoint IS NOT NULL) USING (scorer)
WHERE result_id IS NOT NULL
ORDER BY run, model, request_id;

-- By result, so that what several runs or items share counts once.
CREATE OR REPLACE {temporary} VIEW usage {options} AS
SELECT model, endpoint, served_model, system_fingerprint, count(*) AS n_results,
    sum(prompt_tokens)::BIGINT AS prompt_tokens, sum(completion_tokens)::BIGINT AS completion_tokens
FROM raw_results
JOIN raw_scorers USING (scorer)
LEFT JOIN (SELECT scorer, arg_max(model, started_at) AS model FROM raw_runs GROUP BY scorer) USING (scorer)
WHERE endpoint IS NOT NULL AND finish_reason IS NOT NULL
GROUP BY ALL ORDER BY ALL;

CREATE OR REPLACE {temporary} VIEW training {options} AS
SELECT folder, base_model, study, epoch, step, metric, value, settings::JSON AS settings, training
FROM raw_training
ORDER BY folder, training, step, metric;

CREATE OR REPLACE {temporary} VIEW tokens {options} AS
SELECT run, model, item, trial_id, request_id, position, coalesce(token, spelling) AS token, token_id,
    if(token_id IS NULL, NULL, named_tokens.logit) AS logit,
    named_tokens.logit::DOUBLE - named_tokens.log_normalizer AS logprob,
    if(token_id IS NULL, NULL, named_tokens.log_normalizer) AS log_normalizer, rank, entropy, word_end_logprob,
    char_start, char_end, logits, factors {factors}
FROM named_tokens
LEFT JOIN raw_vocabularies USING (vocabulary, token_id);

CREATE OR REPLACE {temporary} VIEW top_tokens {options} AS
SELECT run, model, item, trial_id, request_id, position, rank, coalesce(token, spelling) AS token, token_id,
    if(token_id IS NULL, NULL, top_logit) AS logit, top_logit::DOUBLE - log_normalizer AS logprob, factors {factors}
FROM (
    SELECT run, model, item, trial_id, request_id, position, factors, vocabulary, log_normalizer,
        generate_subscripts(top_logits, 1) AS rank, unnest(top_ids) AS token_id, unnest(top_logits) AS top_logit,
        unnest(top_spellings) AS spelling
    FROM named_tokens
)
LEFT JOIN raw_vocabularies USING (vocabulary, token_id);

-- A word owns the white space before it, and the tokens that start inside it.
CREATE OR REPLACE {temporary} VIEW words {options} AS
WITH pieces AS (
    SELECT run, model, item, trial_id, request_id, factors, word_start_logprob,
        generate_subscripts(spelled, 1) - 1 AS position, unnest(spelled) AS piece, unnest(word_factors) AS own_factors
    FROM (
        SELECT *, coalesce(words, regexp_extract_all(continuation, '[\s\p{{Z}}]*[^\s\p{{Z}}]+|^[\s\p{{Z}}]+$')) AS spelled
        FROM named_requests
        WHERE result_id IS NOT NULL AND decoding IS NULL AND value IS NULL AND n_tokens IS NOT NULL
            AND text IS NULL
    )
), spans AS (
    SELECT *, sum(length(piece)) OVER request::INTEGER AS piece_end, piece_end - length(piece) AS piece_start,
        regexp_replace(piece, '^[\s\p{{Z}}]+', '') AS word
    FROM pieces
    WINDOW request AS (PARTITION BY run, model, item, request_id ORDER BY position)
), owned AS (
    SELECT token.run, token.model, token.item, token.request_id, spans.position,
        count(*) AS n_tokens,
        if(count(logit) = count(*), sum(logit::DOUBLE - log_normalizer), NULL) AS logprob,
        max(token.char_end) AS reach,
        arg_min(starts_word, token.position) AS starts_word,
        arg_max_null(word_end_logprob, token.position) AS word_end_logprob
    FROM (
        SELECT *, greatest(char_start, 0) AS anchor
        FROM named_tokens LEFT JOIN raw_vocabularies USING (vocabulary, token_id)
    ) AS token
    ASOF JOIN spans
        ON token.run = spans.run AND token.model = spans.model AND token.item = spans.item
        AND token.request_id = spans.request_id AND token.anchor >= spans.piece_start
    WHERE token.anchor < spans.piece_end -- White space after the last word, and an end token, belong to no word.
    GROUP BY ALL
), measured AS (
    SELECT *,
        -- A token that spans two words belongs to neither.
        coalesce(lag(reach IGNORE NULLS) OVER request, 0) <= piece_end - length(word)
            AND coalesce(reach <= lead(piece_end - length(word)) OVER request, true) AS aligned,
        if(position = 0, word_start_logprob, lag(word_end_logprob IGNORE NULLS) OVER request) AS boundary_before,
        coalesce(lead(starts_word IGNORE NULLS) OVER request, true) AS boundary_follows
    FROM spans LEFT JOIN owned USING (run, model, item, request_id, position)
    WINDOW request AS (PARTITION BY run, model, item, request_id ORDER BY position)
)
SELECT run, model, item, trial_id, request_id, position, word,
    -logprob / ln(2) AS surprisal_bits,
    -(logprob + word_end_logprob * boundary_follows::INTEGER - if(starts_word, boundary_before, 0)) / ln(2)
        AS surprisal_corrected_bits,
    coalesce(n_tokens, 0) AS n_tokens, piece_end - length(word) AS char_start, piece_end AS char_end,
    factors {word_factors}
FROM (SELECT * REPLACE (map_concat(factors, own_factors) AS factors, if(aligned, logprob, NULL) AS logprob) FROM measured)
ORDER BY run, model, request_id, position;

CREATE OR REPLACE {temporary} VIEW runs {options} AS
SELECT run, model, study, n_requests, n_stored, n_stored / n_requests AS coverage, n_tokens, superseded, item_limit,
    dtype, device, engine, start_token, start_rule, context_window, stride,
    settings::JSON AS settings, data::JSON AS data, notes::JSON AS notes, versions::JSON AS versions,
    started_at, fingerprint, endpoint
FROM named_runs
LEFT JOIN raw_scorers USING (scorer)
JOIN (
    SELECT run, model, count(result_id) AS n_stored, coalesce(sum(n_tokens), 0)::BIGINT AS n_tokens
    FROM named_requests GROUP BY ALL
) USING (run, model);

-- One row a name, for the weights that the name meant last.
CREATE OR REPLACE {temporary} VIEW models {options} AS
SELECT model, kind, architecture, parameters, revision, step, fingerprint, info {model_info}
FROM (
    SELECT *, arg_max(model_info, (cardinality(model_info) > 0, started_at)) OVER (PARTITION BY model) AS info
    FROM named_runs JOIN raw_scorers USING (scorer)
    QUALIFY row_number() OVER (PARTITION BY model ORDER BY started_at DESC) = 1
);
