"""The names of the files in a run directory. docs/formats.md describes their content."""

CONFIG_FILE = "config.yaml"
METRICS_FILE = "metrics.jsonl"
RESULTS_FILE = "results.json"
REPORT_FILE = "report.html"
POLICY_FILE = "policy.json"
TARGET_POLICY_FILE = "target-policy.json"
SEARCH_HISTORY_FILE = "search.json"
CONTACT_SHEET_FILE = "policy.png"
EFFECTS_CHART_FILE = "effects.png"
SOURCE_MODEL_FILE = "source.safetensors"
MODEL_FILE = "model.safetensors"
REJECTED_MODEL_FILE = "rejected.safetensors"
HELD_OUT_FILE = "held-out.json"
CHECKPOINT_FILE = "checkpoint-{}.pt"  # by stage name
MODEL_CARD_FILE = "model-card.md"
FEATURES_CHART_FILE = "features.png"
TENSORBOARD_DIRECTORY = "tensorboard"  # with a subdirectory per stage
SEED_DIRECTORY = "seed-{}"  # of an ablation or a sweep
TABLE_NAMES = ("ablation", "policies", "sweep")

# Patterns of everything that a run writes and resumes from, apart from its config and its metrics.
ARTIFACT_PATTERNS = (
    REPORT_FILE,
    RESULTS_FILE,
    POLICY_FILE,
    SEARCH_HISTORY_FILE,
    TARGET_POLICY_FILE,
    CONTACT_SHEET_FILE,
    EFFECTS_CHART_FILE,
    FEATURES_CHART_FILE,
    MODEL_CARD_FILE,
    MODEL_FILE,
    SOURCE_MODEL_FILE,
    REJECTED_MODEL_FILE,
    HELD_OUT_FILE,
    CHECKPOINT_FILE.format("*"),
    SEED_DIRECTORY.format("*"),
    *(f"{table}.{suffix}" for table in TABLE_NAMES for suffix in ("json", "csv", "md", "tex", "pdf", "png")),
)
