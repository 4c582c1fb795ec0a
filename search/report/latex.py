"""The front as a table for a paper."""

from search.output.text import compact, percent
from search.report.data import ReportData
from search.report.words import COST_NAMES
from search.study.records import Record

_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "×": r"$\times$",
        "±": r"$\pm$",
        "₂": r"$_2$",
        **dict.fromkeys(map(chr, [*range(32), 127]), " "),
    }
)


def front_table(data: ReportData) -> str:
    costs = list(dict.fromkeys(("params", "flops", *data.costs)))
    tested = ["test accuracy"] if data.finalized else []
    headers = ["trial", "network", "val. accuracy", *tested, *(COST_NAMES[x] for x in costs)]
    searched = [each for each in data.front if not each.is_baseline]
    lines = [_line([each[0].upper() + each[1:] for each in headers])]
    for group in filter(None, (searched, data.baselines)):
        lines += [r"\midrule", *(_line(_cells(each, costs, data)) for each in group)]
    caption = f"The Pareto front of {data.name}"
    caption += ", and below it the baselines, trained alongside." if data.baselines else "."
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escaped(caption)}}}",
            rf"\begin{{tabular}}{{rl{'r' * (len(headers) - 2)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _cells(record: Record, costs: list[str], data: ReportData) -> list[str]:
    final = data.finalized.get(record.number)
    tested = [percent(*final.accuracy) if final else ""] if data.finalized else []
    sizes = (compact(record.metrics[name]) for name in costs)
    return [str(record.number), record.candidate.title, percent(record.accuracy), *tested, *sizes]


def _line(cells: list[str]) -> str:
    return " & ".join(map(escaped, cells)) + r" \\"
