-- The raw runs under the names that users see. A run that grew past its limit stands once, at its largest.
-- A name belongs to its latest data, settings and weights; what it meant before gets a suffix.
-- Imported texts have no settings to differ in, so they stay as long as the name means the same study.
CREATE OR REPLACE {temporary} VIEW named_runs {options} AS
WITH largest AS (
    SELECT * REPLACE (
        max(started_at) OVER same AS started_at,
        arg_max(step, started_at) OVER same AS step,
        arg_max(model_info, started_at) OVER same AS model_info,
        arg_max(model_info_types, started_at) OVER same AS model_info_types
    )
    FROM raw_runs WHERE parent = ''
    WINDOW same AS (PARTITION BY name, family, model, scorer)
    QUALIFY row_number() OVER (PARTITION BY name, family, model, scorer ORDER BY n_requests DESC, design) = 1
), ranked AS (
    SELECT *,
        study = arg_max(study, started_at) OVER named
            AND (family = 'imported' OR family = arg_max(nullif(family, 'imported'), started_at) OVER named)
            AS latest_family
    FROM largest
    WINDOW named AS (PARTITION BY name)
), current AS (
    SELECT *,
        scorer = arg_max(scorer, started_at) OVER (PARTITION BY name, if(latest_family, '', family), model)
            AS latest_scorer
    FROM ranked
)
SELECT
    name || if(latest_family, '', '~' || left(family, 6)) || if(latest_scorer, '', '~' || left(scorer, 6)) AS run,
    NOT (latest_family AND latest_scorer) AS superseded,
    * EXCLUDE (latest_family, latest_scorer)
FROM current;

-- A run's steps, each as it was last taken.
CREATE OR REPLACE {temporary} VIEW named_steps {options} AS
SELECT named_runs.run, named_runs.model, taken.purpose AS step, taken.model AS step_model,
    taken.scorer, taken.design, taken.n_requests
FROM named_runs JOIN raw_runs AS taken ON taken.parent = named_runs.design || '/' || named_runs.scorer
QUALIFY row_number() OVER (PARTITION BY named_runs.run, named_runs.model, taken.purpose ORDER BY taken.started_at DESC) = 1;
