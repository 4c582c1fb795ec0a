"""How a report names things."""

from search.study.records import Record
from search.study.settings import Setting

COST_NAMES = {
    "params": "parameters",
    "flops": "FLOPs",
    "log2_degree": "log₂ degree",
    "latency_ms": "latency (ms)",
    "he_depth": "encrypted depth",
    "he_seconds": "encrypted seconds",
}

# The kinds of point, each with a colour and a shape of its own. The colours are Okabe and Ito's.
FRONT, BEATEN, STOPPED = "#0072b2", "#a9b4bf", "#c9d1d9"
BASELINE, FINALIZED, PUBLISHED = "#e69f00", "#009e73", "#cc79a7"
LEGEND = {
    FRONT: "Trials on the front (validation)",
    BEATEN: "Other trials (validation)",
    STOPPED: "Stopped early (validation)",
    BASELINE: "Baselines trained here (validation)",
    FINALIZED: "Finalized here (test, ± s.d.)",
    PUBLISHED: "The paper's own figures (test)",
}


def name_of(record: Record | Setting) -> str:
    return record.candidate.baseline or f"trial {record.number}"
